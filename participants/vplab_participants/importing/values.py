"""Reading the values of a file's trials or thresholds. A few faulty cells give a caution, and many are refused."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from vplab_core.errors import UserError, choose, listed
from vplab_core.spreadsheets.sheets import Sheet
from vplab_course.levels import to_linear
from vplab_course.trial import Outcome

from vplab_participants.importing.options import ImportOptions, comparable_cells

_RIGHT = ("1", "true", "t", "yes", "y", "correct", "wahr", "vrai", "ja")
_WRONG = ("0", "false", "f", "no", "n", "incorrect", "wrong", "error", "falsch", "faux", "nein")
_OUTCOMES = {**dict.fromkeys(_RIGHT, "correct"), **dict.fromkeys(_WRONG, "incorrect"), "unscored": "unscored"}
# A median response time between these two could be in either unit.
_SURELY_SECONDS = 15
_SURELY_MILLISECONDS = 60
TOLERATED_SHARE = 0.05
"""The share of cells or trials that may be exceptions to a rule, as typing errors and slips of the finger are."""
_UNANSWERED = "count as unanswered"
_NAMES_A_SCALE = re.compile(r"log|(?<![a-z])db(?![a-z])", re.IGNORECASE)


@dataclass
class FileReader:
    """One file while it is being read: its table, its columns' roles, and what to tell the user about it."""

    sheet: Sheet
    roles: Mapping[str, str]
    options: ImportOptions
    notes: list[str] = field(default_factory=list)
    """Sentences that tell the user how the file was understood."""
    cautions: list[str] = field(default_factory=list)
    """Warnings about what may mislead. They are stored with the sessions, and the report repeats them."""

    def check_cells(
        self,
        role: str,
        faulty: pd.Series,
        *,
        problem: str,
        remedy: str,
        consequence: str,
        share: float = TOLERATED_SHARE,
    ) -> None:
        """Add a caution for any faulty cells of a role, or refuse the file if more than `share` of them are faulty.

        The refusal gives the `problem` and its `remedy`. The caution gives the `problem` and its `consequence`.
        """
        if faulty.mean() > share:
            self.sheet.refuse(self.roles[role], faulty, f"{problem}. {remedy}")
        if faulty.any():
            cells = self.sheet.text(self.roles[role])[faulty]
            places = listed(f"line {line} ('{cell[:20]}')" for line, cell in cells.items())
            self.cautions.append(
                f"{self.sheet.path.name}: in {len(cells)} of {len(faulty):,} rows, '{self.roles[role]}' {problem}, "
                f"so they {consequence}: {places}."
            )

    def numbers(self, role: str, consequence: str) -> pd.Series:
        """Return a role's numbers, with NaN for each cell that is missing or faulty."""
        values = self.sheet.numbers_or_nan(self.roles[role])
        faulty = values.isna() & ~self.sheet.blank(self.roles[role])
        self.check_cells(
            role,
            faulty,
            problem="is not a finite number",
            remedy="Correct it or leave it empty.",
            consequence=consequence,
        )
        return values

    def linear(self, values: pd.Series) -> pd.Series:
        """Convert levels or thresholds from the scale that the user has named."""
        return pd.Series(to_linear(values.to_numpy(float), self.options.level_scale or "linear"), values.index)


def require_scale(sheet: Sheet, columns: Sequence[str], options: ImportOptions) -> None:
    """Refuse levels or thresholds whose column's name says that they are logarithms, unless the scale is given."""
    if options.level_scale is None and (found := [name for name in columns if _NAMES_A_SCALE.search(name)]):
        raise UserError(f"{sheet.path}: '{found[0]}' may hold logarithms. Add --level-scale log10, db or linear.")


def _outcomes_as_marked(reader: FileReader, no_key: pd.Series) -> pd.Series:
    """Read the column that says whether each trial was right."""
    name = reader.roles["correct"]
    outcomes = comparable_cells(reader.sheet.text(name)).map(_OUTCOMES)
    reader.check_cells(
        "correct",
        outcomes.isna() & ~no_key & ~reader.sheet.blank(name),
        problem="is neither right (1) nor wrong (0)",
        remedy="Use --map correct:VALUE=1 or =0, or map it to nothing for no answer.",
        consequence=_UNANSWERED,
    )
    return outcomes.astype(object).mask(outcomes.isna(), Outcome.NO_RESPONSE.value)


def _outcomes_by_comparison(reader: FileReader, no_key: pd.Series) -> pd.Series:
    """Score each trial by comparing its response with its right answer.

    A right answer that nobody ever gave is taken to mean that it was right to press no key.
    """
    sheet = reader.sheet
    responses = comparable_cells(sheet.text(reader.roles["response"]))
    answers = comparable_cells(sheet.text(reader.roles["answer"]))
    unknown = sheet.blank(reader.roles["answer"])
    remedy = "If it was right to press no key, write 'withheld' there. Otherwise leave it out with --where."
    reader.check_cells("answer", unknown, problem="gives no right answer", remedy=remedy, consequence=_UNANSWERED)
    stray = ~responses.isin(answers) & ~no_key
    reader.check_cells(
        "response",
        stray,
        problem=f"is none of the answers ({listed(sorted(set(answers[~unknown])))})",
        remedy="Rename it with --map OLD=NEW, or to nothing for no answer.",
        consequence=_UNANSWERED,
    )
    is_right = (responses == answers).mask(no_key, ~answers.isin(responses[~no_key]))
    outcomes = is_right.map({True: "correct", False: "incorrect"})
    return outcomes.astype(object).mask(stray | unknown, Outcome.NO_RESPONSE.value)


def _cells(reader: FileReader, role: str) -> pd.Series:
    """Return a role's cells, which are empty where a value is missing or no column plays the role."""
    if name := reader.roles.get(role):
        return reader.sheet.text(name).mask(reader.sheet.blank(name), "")
    return pd.Series("", reader.sheet.cells.index, dtype=object)


def _timeouts(reader: FileReader) -> pd.Series:
    """Tell which trials have a time of −1 and no answer. Some programs write −1 for the response too."""
    has_no_time = comparable_cells(_cells(reader, "response_time")) == "-1"
    has_no_response = comparable_cells(_cells(reader, "response")).isin(["", "-1"])
    is_right = has_no_time & has_no_response & comparable_cells(_cells(reader, "correct")).isin(_RIGHT)
    if is_right.mean() > TOLERATED_SHARE:
        remedy = "If it marks a missing time, or that no key was pressed, add --map response_time:-1="
        reader.sheet.refuse(reader.roles["response_time"], is_right, f"is negative on a right answer. {remedy}")
    return has_no_time & has_no_response & ~is_right


def _levels(reader: FileReader) -> pd.Series | float:
    """Return the levels in linear units, or NaN if the file has none."""
    name = reader.roles.get("level")
    if name is None:
        reader.notes.append("No column gives the level, so there are no thresholds.")
        return np.nan
    if "level" not in reader.options.columns and not reader.sheet.text(name).str.contains(r"\d").any():
        reader.notes.append(f"'{name}' holds words, so there are no thresholds.")
        return np.nan
    require_scale(reader.sheet, [name], reader.options)
    return reader.linear(reader.numbers("level", consequence="have no level"))


def _time_unit(reader: FileReader, times: pd.Series) -> str:
    """Return `s` or `ms`: as the user says, or else by the column's name or its median."""
    if reader.options.time_unit is not None:
        return choose("time unit", reader.options.time_unit or "s", ("s", "ms"))
    name = reader.roles["response_time"]
    median = times[times >= 0].median() if (times >= 0).any() else 0
    if re.search(r"(?i)[\W_]ms\W?$", name) or median >= _SURELY_MILLISECONDS:
        return "ms"
    if median > _SURELY_SECONDS:
        raise UserError(
            f"{reader.sheet.path}: the median of '{name}' is {median:g}. Give its unit: --time-unit s or ms."
        )
    return "s"


def _times(reader: FileReader, timeouts: pd.Series) -> pd.Series | float:
    """Return the response times in seconds, or NaN if the file has none."""
    if "response_time" not in reader.roles:
        reader.notes.append("No column gives the response time, so no trial is dropped as an outlier.")
        return np.nan
    times = reader.numbers("response_time", consequence="have no time").mask(timeouts)
    if timeouts.any():
        reader.notes.append("A time of −1 with no answer is a timeout.")
    if "onset" in reader.roles:
        times = times - reader.numbers("onset", consequence="have no time")
    reader.check_cells(
        "response_time",
        times < 0,
        problem="gives a negative time",
        remedy="If it marks a missing one, add --map response_time:VALUE=",
        consequence="are early presses, and count as unanswered",
        share=0.5,
    )
    if _time_unit(reader, times) == "ms":
        reader.notes.append("Times are in milliseconds.")
        return times / 1000
    reader.notes.append("Times are in seconds.")
    return times


def trial_values(reader: FileReader) -> pd.DataFrame:
    """Return each trial's `outcome`, `response`, `answer`, `level` and `response_time`.

    A trial on which no key was pressed counts as unanswered for now. The column `if_withheld` has the outcome that it
    gets if the task turns out to be go/no-go.
    """
    timeouts = no_key = _timeouts(reader)
    if "response" in reader.roles:
        no_key = timeouts | reader.sheet.blank(reader.roles["response"])
    outcomes = (_outcomes_as_marked if reader.roles.get("correct") else _outcomes_by_comparison)(reader, no_key)
    trials = pd.DataFrame({"outcome": outcomes.mask(no_key, Outcome.NO_RESPONSE.value)})
    trials["if_withheld"] = outcomes.where(no_key)
    trials["response"] = _cells(reader, "response").mask(timeouts, "")
    trials["answer"] = _cells(reader, "answer").where(lambda cells: cells != "")
    trials["level"] = _levels(reader)
    trials["response_time"] = _times(reader, timeouts)
    trials.loc[trials["response_time"] < 0, "outcome"] = Outcome.NO_RESPONSE.value
    return trials


def threshold_values(reader: FileReader) -> pd.DataFrame:
    """Return each row's `threshold`, in linear units."""
    thresholds = reader.linear(reader.numbers("threshold", consequence="have no threshold"))
    remedy = (
        "If it is a logarithm, add --level-scale log10 or db. If it marks a missing one, add --map threshold:VALUE="
    )
    faulty = thresholds <= 0
    reader.check_cells("threshold", faulty, problem="is not above 0", remedy=remedy, consequence="have no threshold")
    if missing := int(reader.sheet.blank(reader.roles["threshold"]).sum()):
        reader.notes.append(f"{reader.sheet.path.name}: {missing} of {len(thresholds)} thresholds are missing.")
    better = "higher" if reader.options.higher_is_harder else "lower"
    reader.notes.append(f"The values are taken as thresholds: {better} is better.")
    return pd.DataFrame({"threshold": thresholds.mask(faulty)})

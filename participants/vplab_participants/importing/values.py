"""Reading the values of a file's trials or thresholds, and what to do about a few odd ones."""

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
FEW = 0.05
"""The share of a column's cells that may be odd."""
_UNANSWERED = "count as unanswered"
_NAMES_A_SCALE = re.compile(r"log|(?<![a-z])db(?![a-z])", re.IGNORECASE)


@dataclass
class FileReader:
    """One file, as it is being read."""

    sheet: Sheet
    roles: Mapping[str, str]
    options: ImportOptions
    notes: list[str] = field(default_factory=list)
    """What was understood."""
    cautions: list[str] = field(default_factory=list)
    """What may mislead. They are stored with the sessions, and the report repeats them."""

    def odd(self, role: str, faulty: pd.Series, *, problem: str, remedy: str, fate: str, share: float = FEW) -> None:
        """Name a few odd cells of a role, and what becomes of their rows. More than a few are refused."""
        if faulty.mean() > share:
            self.sheet.refuse(self.roles[role], faulty, f"{problem}. {remedy}")
        if faulty.any():
            cells = self.sheet.text(self.roles[role])[faulty]
            places = listed(f"line {line} ('{cell[:20]}')" for line, cell in cells.items())
            self.cautions.append(
                f"{self.sheet.path.name}: in {len(cells)} of {len(faulty):,} rows, '{self.roles[role]}' {problem}, "
                f"so they {fate}: {places}."
            )

    def numbers(self, role: str, fate: str) -> pd.Series:
        """Return a role's numbers, with NaN for what is missing or odd."""
        values = self.sheet.numbers_or_nan(self.roles[role])
        faulty = values.isna() & ~self.sheet.blank(self.roles[role])
        self.odd(role, faulty, problem="is not a finite number", remedy="Correct it or leave it empty.", fate=fate)
        return values

    def linear(self, values: pd.Series) -> pd.Series:
        """Convert levels or thresholds from the scale that the user has named."""
        return pd.Series(to_linear(values.to_numpy(float), self.options.level_scale or "linear"), values.index)


def require_scale(sheet: Sheet, columns: Sequence[str], options: ImportOptions) -> None:
    """Refuse levels or thresholds whose column's name says that they are logarithms, unless the scale is given."""
    if options.level_scale is None and (found := [name for name in columns if _NAMES_A_SCALE.search(name)]):
        raise UserError(f"{sheet.path}: '{found[0]}' may hold logarithms. Add --level-scale log10, db or linear.")


def _outcomes_as_marked(reading: FileReader, no_key: pd.Series) -> pd.Series:
    """Read the column that says whether each trial was right."""
    name = reading.roles["correct"]
    outcomes = comparable_cells(reading.sheet.text(name)).map(_OUTCOMES)
    reading.odd(
        "correct",
        outcomes.isna() & ~no_key & ~reading.sheet.blank(name),
        problem="is neither right (1) nor wrong (0)",
        remedy="Use --map correct:VALUE=1 or =0, or map it to nothing for no answer.",
        fate=_UNANSWERED,
    )
    return outcomes.astype(object).mask(outcomes.isna(), Outcome.NO_RESPONSE.value)


def _outcomes_by_comparison(reading: FileReader, no_key: pd.Series) -> pd.Series:
    """Compare each trial's response with its right answer. One that is never given may be to press no key."""
    sheet = reading.sheet
    responses = comparable_cells(sheet.text(reading.roles["response"]))
    answers = comparable_cells(sheet.text(reading.roles["answer"]))
    unknown = sheet.blank(reading.roles["answer"])
    remedy = "If it was right to press no key, write 'withheld' there. Otherwise leave it out with --where."
    reading.odd("answer", unknown, problem="gives no right answer", remedy=remedy, fate=_UNANSWERED)
    odd = ~responses.isin(answers) & ~no_key
    reading.odd(
        "response",
        odd,
        problem=f"is none of the answers ({listed(sorted(set(answers[~unknown])))})",
        remedy="Rename it with --map OLD=NEW, or to nothing for no answer.",
        fate=_UNANSWERED,
    )
    is_right = (responses == answers).mask(no_key, ~answers.isin(responses[~no_key]))
    outcomes = is_right.map({True: "correct", False: "incorrect"})
    return outcomes.astype(object).mask(odd | unknown, Outcome.NO_RESPONSE.value)


def _cells(reading: FileReader, role: str) -> pd.Series:
    """Return a role's cells, which are empty where a value is missing or no column plays the role."""
    if name := reading.roles.get(role):
        return reading.sheet.text(name).mask(reading.sheet.blank(name), "")
    return pd.Series("", reading.sheet.cells.index, dtype=object)


def _timeouts(reading: FileReader) -> pd.Series:
    """Tell which trials have a time of −1 and no answer. Some programs write −1 for the response too."""
    has_no_time = comparable_cells(_cells(reading, "response_time")) == "-1"
    has_no_response = comparable_cells(_cells(reading, "response")).isin(["", "-1"])
    is_right = has_no_time & has_no_response & comparable_cells(_cells(reading, "correct")).isin(_RIGHT)
    if is_right.mean() > FEW:
        remedy = "If it marks a missing time, or that no key was pressed, add --map response_time:-1="
        reading.sheet.refuse(reading.roles["response_time"], is_right, f"is negative on a right answer. {remedy}")
    return has_no_time & has_no_response & ~is_right


def _levels(reading: FileReader) -> pd.Series | float:
    """Return the levels in linear units, or NaN if the file has none."""
    name = reading.roles.get("level")
    if name is None:
        reading.notes.append("No column gives the level, so there are no thresholds.")
        return np.nan
    if "level" not in reading.options.columns and not reading.sheet.text(name).str.contains(r"\d").any():
        reading.notes.append(f"'{name}' holds words, so there are no thresholds.")
        return np.nan
    require_scale(reading.sheet, [name], reading.options)
    return reading.linear(reading.numbers("level", fate="have no level"))


def _time_unit(reading: FileReader, times: pd.Series) -> str:
    """Return `s` or `ms`: as the user says, or else by the column's name or its median."""
    if reading.options.time_unit is not None:
        return choose("time unit", reading.options.time_unit or "s", ("s", "ms"))
    name = reading.roles["response_time"]
    median = times[times >= 0].median() if (times >= 0).any() else 0
    if re.search(r"(?i)[\W_]ms\W?$", name) or median >= _SURELY_MILLISECONDS:
        return "ms"
    if median > _SURELY_SECONDS:
        raise UserError(
            f"{reading.sheet.path}: the median of '{name}' is {median:g}. Give its unit: --time-unit s or ms."
        )
    return "s"


def _times(reading: FileReader, timeouts: pd.Series) -> pd.Series | float:
    """Return the response times in seconds, or NaN if the file has none."""
    if "response_time" not in reading.roles:
        reading.notes.append("No column gives the response time, so no trial is dropped as an outlier.")
        return np.nan
    times = reading.numbers("response_time", fate="have no time").mask(timeouts)
    if timeouts.any():
        reading.notes.append("A time of −1 with no answer is a timeout.")
    if "onset" in reading.roles:
        times = times - reading.numbers("onset", fate="have no time")
    reading.odd(
        "response_time",
        times < 0,
        problem="gives a negative time",
        remedy="If it marks a missing one, add --map response_time:VALUE=",
        fate="are early presses, and count as unanswered",
        share=0.5,
    )
    if _time_unit(reading, times) == "ms":
        reading.notes.append("Times are in milliseconds.")
        return times / 1000
    reading.notes.append("Times are in seconds.")
    return times


def trial_values(reading: FileReader) -> pd.DataFrame:
    """Return each trial's `outcome`, `response`, `answer`, `level` and `response_time`.

    A trial on which no key was pressed is unanswered. `if_withheld` has its outcome in case that was an answer.
    """
    timeouts = no_key = _timeouts(reading)
    if "response" in reading.roles:
        no_key = timeouts | reading.sheet.blank(reading.roles["response"])
    outcomes = (_outcomes_as_marked if reading.roles.get("correct") else _outcomes_by_comparison)(reading, no_key)
    trials = pd.DataFrame({"outcome": outcomes.mask(no_key, Outcome.NO_RESPONSE.value)})
    trials["if_withheld"] = outcomes.where(no_key)
    trials["response"] = _cells(reading, "response").mask(timeouts, "")
    trials["answer"] = _cells(reading, "answer").where(lambda cells: cells != "")
    trials["level"] = _levels(reading)
    trials["response_time"] = _times(reading, timeouts)
    trials.loc[trials["response_time"] < 0, "outcome"] = Outcome.NO_RESPONSE.value
    return trials


def threshold_values(reading: FileReader) -> pd.DataFrame:
    """Return each row's `threshold`, in linear units."""
    thresholds = reading.linear(reading.numbers("threshold", fate="have no threshold"))
    remedy = (
        "If it is a logarithm, add --level-scale log10 or db. If it marks a missing one, add --map threshold:VALUE="
    )
    faulty = thresholds <= 0
    reading.odd("threshold", faulty, problem="is not above 0", remedy=remedy, fate="have no threshold")
    if missing := int(reading.sheet.blank(reading.roles["threshold"]).sum()):
        reading.notes.append(f"{reading.sheet.path.name}: {missing} of {len(thresholds)} thresholds are missing.")
    better = "higher" if reading.options.higher_is_harder else "lower"
    reading.notes.append(f"The values are taken as thresholds: {better} is better.")
    return pd.DataFrame({"threshold": thresholds.mask(faulty)})

"""The results of the people from one source: learning, transfer and thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from vplab_course.forms.design import TRAINING
from vplab_course.groups import Group, Groups

from vplab_analysis.groups import Grouping
from vplab_analysis.people import People, Setup
from vplab_analysis.report import plots, sentences
from vplab_analysis.report.page import Section
from vplab_analysis.report.sentences import Samples, by_group, each_against_zero, each_pair, number
from vplab_analysis.settings import AnalysisSettings

Published = Mapping[str, Mapping[str, float]]
"""A paper's group means, by column and group."""
NO_GROUP = "no group"
TITLES = {"booth": "People", "imported": "Imported people", "rehearsal": "Rehearsals", "simulated": "Simulated people"}
LABELS = {"rehearsal": "Rehearsal: not real data", "simulated": "Simulated people: planted effects"}


@dataclass(frozen=True)
class Sample:
    """The people of one source."""

    source: str
    people: People
    everyone: pd.DataFrame
    included: pd.DataFrame
    sessions: pd.DataFrame
    """The finished sessions of those included."""
    grouping: Grouping

    @classmethod
    def of(cls, people: People, source: str, design: Groups[Group]) -> "Sample":
        """Pick them from everyone."""
        table, sessions = (
            frame.assign(group=frame["group"].astype(object).fillna(NO_GROUP))
            for frame in (people.participants, people.sessions)
        )
        everyone = table[table["source"] == source]
        included = everyone[everyone["included"]]
        sessions = sessions[sessions["participant"].isin(included["participant"]) & sessions["finished"].astype(bool)]
        return cls(source, people, everyone, included, sessions, Grouping.of(design, list(included["group"])))

    def values(self, column: str) -> Samples:
        """Return a column's defined values, by group."""
        return by_group(self.included, column, self.grouping.names)

    def has(self, column: str) -> bool:
        """Tell whether anyone included has a value in a column."""
        return bool(self.included[column].notna().any())

    @property
    def selected(self) -> bool:
        """Whether people had to reach a Learning Index to go on."""
        return any(stage.criterion for setup in self.setups for stage in setup.plan.course.stages)

    @property
    def setups(self) -> list[Setup]:
        """What those who are still in the study were run with."""
        return [setup for setup in self.people.setups if setup.source == self.source]

    @property
    def has_paper_indices(self) -> bool:
        """Whether anyone took the short form, or was imported."""
        return not set(self.everyone["participant"]) <= self.people.long_form

    @property
    def has_long_form(self) -> bool:
        """Whether anyone took a course in the long form."""
        return bool(set(self.everyone["participant"]) & self.people.long_form)

    @property
    def count(self) -> str:
        """A sentence on who is included."""
        unreal = " (not real data)" if self.source in LABELS else ""
        return f"{TITLES[self.source]}{unreal}: {len(self.included)} of {len(self.everyone)} included."


def index_title(column: str) -> str:
    """Name the column of an index."""
    return "Learning Index" if column == "li" else f"Specificity Index, {column.removeprefix('si_')}"


def means_table(samples: Mapping[str, Samples], published: Published) -> pd.DataFrame:
    """Tabulate each group's mean of each column, with the paper's beside it."""
    rows = [
        {
            "measure": index_title(column),
            "group": name,
            "n": len(x),
            "mean": x.mean() if len(x) else np.nan,
            "SD": x.std(ddof=1) if len(x) > 1 else np.nan,
            "the paper’s mean": published.get(column, {}).get(name, np.nan),
        }
        for column, groups in samples.items()
        for name, x in groups.items()
    ]
    return pd.DataFrame(rows)


def transfer_sentence(test: str, samples: Samples, grouping: Grouping) -> str:
    """Say in plain words how specific learning was."""
    pairs = [(a, b) for a, b in grouping.fixed_and_varied() if len(samples[a]) and len(samples[b])]
    if not pairs:
        means = (f"{number(x.mean())} in {name}" for name, x in samples.items() if len(x))
        return f"Mean SI in the {test} test was {', '.join(means)}."
    fixed, varied = (np.mean([samples[name].mean() for name in set(side)]) for side in zip(*pairs, strict=True))
    return (
        f"In the {test} test, mean SI was {number(fixed)} after fixed training and {number(varied)} after varied "
        "training."
    )


def _curves(sample: Sample) -> Figure:
    names, tests = sample.grouping.names, [t for t in sample.people.tests if t in set(sample.sessions["stage"])]
    figure, axes = plots.panels(len(names), 4, sharey=True)
    training = sample.sessions[sample.sessions["stage"] == TRAINING]
    training = training.assign(day=training.groupby("participant").cumcount() + 1)
    days = int(training["day"].max())
    for index, (ax, name) in enumerate(zip(axes, names, strict=True)):
        style = plots.look(index)
        curves = training[training["group"] == name].pivot(index="day", columns="participant", values="accuracy")
        ax.plot(curves.index, curves.to_numpy(float), lw=0.7, ms=2.5, alpha=0.5, **style)
        ax.plot(curves.index, curves.mean(axis=1), color="black", lw=1.6)
        for place, test in enumerate(tests, days + 1):
            if len(values := sample.values(f"accuracy_{test}")[name]):
                ax.plot(np.full(len(values), place), values, ls="", ms=3, alpha=0.6, **style)
                ax.plot([place - 0.3, place + 0.3], [values.mean()] * 2, color="black", lw=1.6)
        ticks = list(range(1, days + 1, days // 8 + 1))
        ax.set_xticks([*ticks, *range(days + 1, days + 1 + len(tests))], [*map(str, ticks), *tests])
        for label in ax.get_xticklabels()[len(ticks) :]:
            label.set(rotation=45, ha="right", rotation_mode="anchor")
        ax.set(title=plots.wrap(name, 24), xlabel="Training session", ylabel="Accuracy" * (index % 4 == 0))
    return figure


def _name_lacking(section: Section, sample: Sample, column: str, what: str, why: str) -> None:
    people = sample.included
    if lacking := list(people.loc[people[column].isna(), "participant"]):
        section.add("caution", f"No {what} for {', '.join(lacking)}: {why}.")


def _index_tests(
    section: Section, sample: Sample, column: str, what: str, *, folded: bool = False
) -> list[sentences.Test]:
    samples, grouping = sample.values(column), sample.grouping
    tests = each_against_zero(what, samples, parametric=False, greater=column.startswith("li"))
    terms: list[sentences.Test] = []
    if len(grouping.names) > 1:
        with section.attempt(f"ANOVA of {what}"):
            terms = sentences.anova_tests(what, samples, grouping, art=True)
    pairs = each_pair(what, samples, grouping.pairs, parametric=False)
    controls = each_pair(what, samples, grouping.fixed_and_varied(control=True), parametric=False)
    section.report([*terms, *tests], what, folded=folded)
    section.report(
        [*pairs, *controls], f"{what}: pairs of groups" + ", and the control group" * bool(controls), folded=True
    )
    return terms


def _learning(section: Section, sample: Sample) -> str:
    section.add("heading", "Learning")
    _index_tests(section, sample, "li", "LI")
    overall = sentences.mean_test(
        "LI", {"all included": sample.included["li"].dropna().to_numpy(float)}, parametric=False, greater=True
    )
    checks = [overall] if len(sample.grouping.names) > 1 else []
    unwithdrawn = sample.everyone[sample.everyone["status"] != "withdrawn"]
    if (unwithdrawn["status"] == "excluded").any():
        names = Grouping.of(sample.grouping.design, list(unwithdrawn["group"])).names
        checks += each_against_zero(
            "LI with the excluded people", by_group(unwithdrawn, "li", names), parametric=False, greater=True
        )
    if sample.selected:
        section.add(
            "caution",
            "People trained until their LI reached the criterion, so the test of LI against 0 cannot fail. "
            "The gain from the first session to the second, in everyone who did not withdraw, is free of that "
            "selection.",
        )
        early = unwithdrawn.assign(early=unwithdrawn["accuracy_second"] - unwithdrawn["accuracy_first"])
        gains = by_group(early, "early", sample.grouping.names)
        checks += each_against_zero("Gain from session 1 to 2", gains, parametric=False, greater=True)
    section.report(checks, "Learning across groups, and without selection", folded=True)
    li = sample.included["li"].dropna()
    tested = "" if np.isnan(overall["p"]) or sample.selected else f", one-sided {sentences.p_value(overall['p'])}"
    return f"Accuracy changed by {li.mean():+.1%} of its first value (mean LI {li.mean():.4f}, n = {len(li)}{tested})."


def _transfer(section: Section, sample: Sample, test: str, alpha: float) -> str:
    column, people = f"si_{test}", sample.included
    if not sample.has(f"loss_{test}"):
        section.add("missing", f"SI in the {test} test: nobody has finished that session after two of training.")
        return ""
    section.add("heading", f"Transfer: {test}")
    _name_lacking(section, sample, column, "SI", "no gain, or the sessions are not there yet")
    terms = _index_tests(section, sample, column, f"SI ({test})") if sample.has(column) else []
    _index_tests(section, sample, f"loss_{test}", f"Accuracy lost at transfer ({test})", folded=True)
    parts = {
        "gain": "gain (denominator)",
        f"loss_{test}": "loss (numerator)",
        column: "SI",
        f"{column}_low": "95% low",
        f"{column}_high": "95% high",
    }
    table = people[["participant", "group", *parts]].rename(columns=parts)
    section.table(table, "Each person’s SI, with a bootstrap interval unless the gain may be nothing", folded=True)
    if not sample.has(column):
        return f"Nobody gained, so SI in the {test} test is undefined."
    found = [f"{t['term'].replace(':', ' × ')} ({sentences.p_value(t['p'])})" for t in terms if t["p"] <= alpha]
    verdict = (
        f" ART ANOVA finds an effect of {' and '.join(found)}."
        if found
        else " ART ANOVA finds no effect." * bool(terms)
    )
    return transfer_sentence(test, sample.values(column), sample.grouping) + verdict


def _thresholds(section: Section, sample: Sample, columns: list[str], lapse: float) -> None:
    fitted = sample.sessions["threshold"].notna()
    section.add("heading", "Thresholds")
    notes = sample.sessions["threshold_note"].replace("", None).value_counts()
    section.add(
        "text",
        f"A threshold is the level at {1 - lapse - (0.5 - lapse) / np.e:.1%} correct on a Weibull fit with a lapse "
        "rate of "
        f"{lapse:g}. {fitted.sum()} of {len(fitted)} sessions have one."
        + "".join(f" {count}: {note}." for note, count in notes.items()),
    )
    columns = [column for column in columns if sample.has(f"{column}_threshold")]
    if not columns:
        section.add(
            "missing", "LI and SI from thresholds: nobody has a threshold in both their first and last session."
        )
        return
    figure = plots.index_figure({index_title(column): sample.values(f"{column}_threshold") for column in columns})
    section.figure("thresholds", figure, "The indices from thresholds: our reconstruction of the paper’s Figure S1.")
    for column in columns:
        _name_lacking(section, sample, f"{column}_threshold", index_title(column), "a threshold is missing, or no gain")
        _index_tests(section, sample, f"{column}_threshold", f"{index_title(column)}, from thresholds", folded=True)


def _cautions(section: Section, sample: Sample, *, has_si: bool) -> None:
    grouping, people = sample.grouping, sample.included
    cautions = {
        "In small groups p has a floor, so each is given with its count of arrangements.": people.groupby("group")
        .size()
        .min()
        < 12,
        "An SI that is not significantly above 0 does not show that learning generalises: read its interval.": has_si,
        "SI divides by a small, noisy gain, so the plain loss of accuracy is tested too.": has_si,
        "ART can reject too often on skewed data, so the plain ANOVA stands beside it.": len(grouping.levels) > 1,
    }
    if text := " ".join(caution for caution, applies in cautions.items() if applies):
        section.add("caution", text)
    if outside := [name for name in grouping.names if name not in grouping.levels]:
        section.add("caution", f"Outside the ANOVAs, as controls or as unknown to study.toml: {', '.join(outside)}.")
    _name_lacking(section, sample, "li", "LI", "it takes two finished training sessions")


def results_section(sample: Sample, settings: AnalysisSettings, published: Published) -> tuple[Section, str]:
    """Return the section, and its answer in a few sentences."""
    section = Section(sample.source, TITLES[sample.source], LABELS.get(sample.source, ""))
    start = sample.count
    if sample.included.empty:
        section.add("missing", "Nobody who is included has finished a training session.")
        return section, start
    for phrase in ("staircase", "still in training", "exclusion advised", "Sn is 0"):
        if len(marked := sample.included[sample.included["note"].str.contains(phrase)]):
            note = next(part for part in marked["note"].iloc[0].split("; ") if phrase in part).split(":")[0]
            section.add("caution", f"{', '.join(marked['participant'])}: {note}.")
    section.figure(
        "curves", _curves(sample), "Accuracy in each session. Each person is in colour, and the mean in black."
    )
    if not sample.has("li"):
        section.add("missing", "LI and SI: nobody has finished two training sessions.")
        return (
            section,
            f"{start} Mean accuracy in the first session was {sample.included['accuracy_first'].mean():.1%}.",
        )
    columns = [column for column in ("li", *(f"si_{test}" for test in sample.people.tests)) if sample.has(column)]
    samples = {column: sample.values(column) for column in columns}
    figure = plots.index_figure(
        {index_title(c): samples[c] for c in columns}, {index_title(c): v for c, v in published.items()}
    )
    section.figure(
        "indices",
        figure,
        "Learning and specificity, as in the paper’s Figure 2: means, standard errors and each person.",
    )
    section.table(means_table(samples, published), "Group means")
    _cautions(section, sample, has_si=len(columns) > 1)
    answers = [
        start,
        _learning(section, sample),
        *(_transfer(section, sample, t, settings.alpha) for t in sample.people.tests),
    ]
    _thresholds(section, sample, columns, settings.lapse)
    return section, " ".join(filter(None, answers))

"""The results of people who took a course in the long form: each task's measures and changes, described."""

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_course.procedures.procedure import pooled

from vplab_analysis.report import plots
from vplab_analysis.report.human import LABELS, NO_GROUP, TITLES, Sample
from vplab_analysis.report.page import Section
from vplab_analysis.report.sentences import number

_MOST_PANELS = 48
_MOST_SENTENCES = 6
_CELL = ["task", "condition", "stage", "measure", "group"]


def _own(sample: Sample, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the sample's included people, with the groups in the design's order."""
    rows = table[table["participant"].isin(set(sample.included["participant"]) & sample.people.long_form)]
    return rows.assign(group=pd.Categorical(rows["group"].astype(object).fillna(NO_GROUP), sample.grouping.names))


def _label(task: str, condition: str) -> str:
    return f"{task}, {condition}" if condition else task


def _panel(ax: Axes, rows: pd.DataFrame, measure: str, stages: list[str]) -> None:
    """Plot one task against the sessions of the stages that have it."""
    rows = rows.assign(day=rows.groupby(["participant", "stage"]).cumcount())
    days = rows.groupby("stage")["day"].max()
    places = [(stage, day) for stage in stages if stage in days for day in range(days[stage] + 1)]
    rows = rows.assign(place=[places.index(place) for place in zip(rows["stage"], rows["day"], strict=True)])
    for index, (name, own) in enumerate(rows.groupby("group", observed=False)):
        curves = own.pivot(index="place", columns="participant", values=measure).astype(float)
        if curves.notna().any(axis=None):
            means = curves.apply(pooled, axis=1) if measure == "threshold" else curves.mean(axis=1)
            ax.plot(curves.index, curves.to_numpy(), lw=0.5, ms=1.5, alpha=0.3, **plots.look(index))
            ax.plot(means.index, means, lw=1.6, ms=4, label=name, zorder=3, **plots.look(index))
    ticks = [place for place, (_, day) in enumerate(places) if day % (len(places) // 9 + 1) == 0]
    labels = [f"{stage} {day + 1}" if days[stage] else stage for stage, day in (places[place] for place in ticks)]
    ax.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xticks(range(len(places)), minor=True)
    ax.set_xlim(-0.5, len(places) - 0.5)
    if measure == "threshold" and ax.lines:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5, 7)))
        ax.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def _figure(sample: Sample, measures: pd.DataFrame) -> Figure:
    courses = [setup.plan.course for setup in sample.setups]
    stages = list(dict.fromkeys([*(stage.name for c in courses for stage in c.stages), *measures["stage"]]))
    units = {task.name: task.level_field for course in courses for task in course.tasks}
    tasks = list(measures.groupby(["task", "condition", "measure"], sort=False))[:_MOST_PANELS]
    figure, axes = plots.panels(len(tasks), 3)
    for ax, ((task, condition, measure), rows) in zip(axes, tasks, strict=True):
        _panel(ax, rows, measure, stages)
        unit = f"Threshold ({units.get(task, 'level')})" if measure == "threshold" else "Accuracy"
        ax.set(title="\n".join(filter(None, (task, condition))), ylabel=unit)
    plots.legend(figure)
    return figure


def _by_group(changes: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (task, condition, stage, measure), cell in changes.groupby(_CELL[:-1], sort=False):
        centre = pooled if measure == "threshold" else pd.Series.mean
        for (group, trained), own in cell.groupby(["group", "trained"], observed=True):
            row = {"task": _label(task, condition), "stage": stage, "group": group, "trained": bool(trained)}
            row |= {"measure": measure, "before": centre(own["before"]), "after": centre(own["after"]), "n": len(own)}
            for name in ("improvement", "transfer_index", "si"):
                values = own[name].dropna()
                row["SI" if name == "si" else name] = (
                    f"{number(values.mean())} (SD {number(values.std())}, n = {len(values)})" if len(values) else None
                )
            rows.append(row)
    return pd.DataFrame(rows)


def _answer(changes: pd.DataFrame) -> str:
    trained = changes[changes["trained"]].dropna(subset="improvement")
    last = trained.groupby(["participant", "task", "condition"], sort=False).tail(1)
    sentences = []
    for (task, measure), rows in last.groupby(["task", "measure"], sort=False):
        people = rows.groupby("participant")["improvement"].mean()
        change = people.mean() if measure == "accuracy" else -people.mean()
        sentences.append(f"On the trained task {task}, the {measure} changed by {change:+.0%} (n = {len(people)}).")
    return " ".join(sentences[:_MOST_SENTENCES])


def tasks_section(sample: Sample) -> tuple[Section, str]:
    """Return the section, and its answer in a few sentences."""
    section = Section(f"{sample.source}-tasks", f"{TITLES[sample.source]}: tasks", LABELS.get(sample.source, ""))
    measures, changes = _own(sample, sample.people.measures), _own(sample, sample.people.changes)
    measures = measures[measures["counted"].astype(bool)]
    if measures.empty:
        section.add("missing", "Nobody who is included has finished a session.")
        return section, sample.count
    caption = "Each session. People are faint, and each group's mean is bold: for thresholds, the geometric mean."
    section.figure("measures", _figure(sample, measures), caption)
    if changes.empty:
        section.add("missing", "Changes: nobody has finished a task in two sessions.")
    else:
        section.table(_by_group(changes), "Changes, as group means")
        section.add(
            "text",
            "Improvement is the share by which a threshold fell, or accuracy rose. The transfer index is an untrained "
            "task's improvement over the trained task's: 1 is full transfer. Without a pre-test, SI is the share of "
            "the learning that is lost: 0 is full transfer. Both divide by a noisy gain, so one person's says little.",
        )
        reasons = changes[changes["note"] != ""].groupby(["task", "note"], sort=False)["participant"].nunique()
        section.table(reasons.rename("people").reset_index(), "Why an index is missing", folded=True)
    doubtful = measures[measures["note"] != ""][["participant", "session", "task", "condition", "threshold", "note"]]
    section.table(doubtful, f"Thresholds with a note: {len(doubtful)} of {len(measures)}", folded=True)
    return section, f"{sample.count} {_answer(changes) if len(changes) else ''}".strip()

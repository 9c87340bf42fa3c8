"""The stages that people really took, and the days between their sessions."""

import statistics
from collections.abc import Iterable, Iterator, Sequence

from vplab_core.errors import counted
from vplab_course.procedures.staircase import Staircase
from vplab_course.stages import Stage
from vplab_course.task import Task

from vplab_analysis.measures.intervals import intervals_of
from vplab_analysis.measures.person import Setup
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.phrases import percent, series, task_called
from vplab_analysis.report.topics.methods.common import by_groups
from vplab_analysis.report.topics.methods.stimuli import either

_FEEDBACK = {
    "screen": "a tick or a cross",
    "tone": "a tone",
    "colour": "the fixation point’s colour",
    "block": "each block’s score",
}


def _alternatives(words: Iterable[str]) -> str:
    return series(dict.fromkeys(words), "or")


def _tracks(stage: Stage, tasks: Sequence[Task]) -> str:
    """Say how many runs of the procedure a session had, and how they were mixed."""
    text = counted(stage.tracks, "run")
    if any(task.condition for task in tasks):
        text += " of each condition"
    elif len(stage.tasks) > 1:
        text += " each"
    order = "one after another" if stage.mix == "blocked" else stage.mix
    return f"{text}, {order}" if len(tasks) * stage.tracks > 1 else text


def _feedback(stage: Stage, tasks: Sequence[Task]) -> str:
    scored = [each for task in tasks for each in task.scored_questions]
    with_feedback = [each for each in scored if each.feedback != "none"]
    if not (stage.feedback and with_feedback):
        return "without feedback"
    text = f"with {_alternatives(_FEEDBACK[each.feedback] for each in with_feedback)} as feedback"
    if len(with_feedback) < len(scored) and any(len(task.task_questions) > 1 for task in tasks):
        names = dict.fromkeys(f"“{each.question.name}”" for each in with_feedback)
        text += f" on {series(names)} only"
    return text


def _stage(sample: Sample, stage: Stage, setups: Sequence[Setup]) -> str:
    counts = sorted({setup.sessions[stage.name] for setup in setups})
    sessions = counted(counts[0], "session") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} sessions"
    courses = [setup.course for setup in setups]
    tasks = courses[0].tasks_of(courses[0].stage(stage.name))
    trials = either(course.main_trials(course.stage(stage.name)) for course in courses)
    if any(isinstance(task.procedure, Staircase) and task.procedure.reversals for task in tasks):
        trials = f"up to {trials}"
    text = f"The stage “{stage.name}” had {sessions} of {trials} trials"
    if stage.tasks != (stage.name,):
        names = _alternatives(
            series(task_called(sample, name) for name in course.stage(stage.name).tasks) for course in courses
        )
        text += f" on {names} ({_tracks(stage, tasks)})"
    if stage.blocks > 1:
        text += f", in {stage.blocks} blocks"
        if stage.mix == "blocked" and len(tasks) * stage.tracks > 1:
            text += " a run"
    text += f", {_feedback(stage, tasks)}."
    if stage.criterion:
        text += (
            f" It went on until accuracy had risen by {percent(stage.criterion.min_li)} of its first value and was "
            f"stable, for at most {stage.criterion.max_sessions} sessions."
        )
    if stage.after_days:
        since = f"the last session of “{stage.since}”" if stage.since else "the session before"
        text += f" It was planned for {counted(stage.after_days, 'day')} after {since}."
    if stage.same_day:
        text += " It followed the session before on the same day."
    return text


def _stage_sentences(sample: Sample, name: str, setups: Sequence[Setup]) -> Iterator[str]:
    """Describe a stage that anyone took, group by group if they differ, and name the groups that skipped it."""
    takers = [setup for setup in setups if name in setup.sessions]
    if not takers:
        return
    groups: dict[str, list[Setup]] = {}
    for setup in takers:
        groups.setdefault(str(setup.group), []).append(setup)
    stages = {group: people[0].course.stage(name) for group, people in groups.items()}
    feedback = {_feedback(stages[group], people[0].course.tasks_of(stages[group])) for group, people in groups.items()}
    if len(set(stages.values())) == 1 and len(feedback) == 1:
        yield _stage(sample, stages[str(takers[0].group)], takers)
    else:
        yield by_groups(sample, {group: _stage(sample, stages[group], people) for group, people in groups.items()})
    skipping = [setup for setup in setups if all(stage.name != name for stage in setup.course.taken)]
    if skipping:
        names = dict.fromkeys(sample.grouping.called(str(setup.group)) for setup in skipping)
        yield f"The group{'s' * (len(names) > 1)} {series(names)} skipped it."


def _place_sentences(sample: Sample) -> Iterator[str]:
    """Say which stages were taken in the booth and which online, if the study used both."""
    sessions = sample.sessions
    places = {"booth": "in the booth", "online": "online"}
    if set(sessions["source"]) >= places.keys():
        for source, place in places.items():
            stages = sessions.loc[sessions["source"] == source, "stage"].unique()
            yield f"Sessions of {series(f'“{stage}”' for stage in stages)} were taken {place}."


def _days(days: Sequence[float]) -> str:
    if min(days) == max(days):
        return f"{days[0]:.3g}"
    return f"{statistics.fmean(days):.1f} (range {min(days):.3g} to {max(days):.3g})"


def _interval_sentences(sample: Sample) -> Iterator[str]:
    """Give the days between sessions. Simulated people have only planned intervals, which are left out."""
    if not (intervals := intervals_of(sample)):
        return
    yield "Sessions were planned on separate days, unless stated otherwise."
    for (start, end), groups in intervals.items() if sample.source != "simulated" else ():
        where = f"between two sessions of “{start}”" if start == end else f"from “{start}” to “{end}”"
        days = series(_days(of_group) + sample.grouping.within(group) for group, of_group in groups.items())
        yield f"The mean number of days {where} was {days}."


def course_paragraph(sample: Sample, setups: Sequence[Setup]) -> str:
    """Describe the stages that anyone took, the days between them, and the counterbalancing."""
    sentences: list[str] = []
    for name in dict.fromkeys(stage.name for setup in setups for stage in setup.course.stages):
        sentences += _stage_sentences(sample, name, setups)
    sentences += _place_sentences(sample)
    sentences += _interval_sentences(sample)
    assignments = len({setup.counterbalance for setup in setups})
    if assignments > 1:
        sentences.append(f"People were counterbalanced within groups, over {assignments} assignments.")
    return " ".join(sentences)

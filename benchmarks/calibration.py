"""Play whole studies with planted truth through the report's own estimators, and see how right its headline is.

    python benchmarks/calibration.py RESULTS.jsonl [--studies 1000] [--only TEXT]

It prints the tables of docs/results.md. Each finished row is kept in RESULTS.jsonl, so a stopped run goes on.
"""

import argparse
import json
import math
import random
import statistics
import tomllib
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits
from vplab_analysis.power.studies import Simulator
from vplab_analysis.statistics.estimates import of_mean
from vplab_analysis.statistics.thresholds import AnswerCounts, ForcedChoice, fit_thresholds
from vplab_analysis.statistics.trends import over_sessions, within_session
from vplab_analysis.summaries import Quantity
from vplab_core.provenance import derive_seed
from vplab_course.procedures.staircase import Staircase
from vplab_course.psychometric import weibull

from vplab.presets import PRESETS
from vplab.settings import StudySettings

NO_ACCURACY = {"gain": 0, "gain_sd": 0}
NO_THRESHOLDS = {"improvement": 0, "improvement_sd": 0}


class Case(NamedTuple):
    title: str
    preset: str
    size: int
    observer: dict = {}
    groups: int | None = None
    """How many of the preset's groups, if not all."""


def settings_of(case):
    values = {key: value for key, value in tomllib.loads(PRESETS[case.preset]).items() if key != "format"}
    values["observer"] |= case.observer
    if case.groups:
        values["groups"] = values["groups"][: case.groups]
    return StudySettings.model_validate(values)


def location(alpha, **more):
    return {"threshold": dict.fromkeys(("trained", "new-place", "new-orientation"), alpha), **more}


def cases():
    """Yield those with an effect planted, and those with none."""
    seen = []
    for name in PRESETS:
        design = settings_of(Case(name, name, 0))
        if sum(stage.most_sessions for stage in design.stages) < 2 or (design.examples, design.observer) in seen:
            continue  # it has no change to estimate, or its people are those of another preset
        seen.append((design.examples, design.observer))
        size = 12 if len(design.main_groups) < 3 else 7
        by_accuracy = design.observer.measure == "accuracy"
        nothing = NO_ACCURACY if by_accuracy else NO_THRESHOLDS
        if by_accuracy or design.observer.improvement:
            yield Case(f"`{name}`", name, size)
        yield Case(f"`{name}`", name, size, nothing)
        yield Case(f"`{name}`", name, size, nothing | {"retest_gain": 0.05 if by_accuracy else 0.15})
    yield Case("`location`, α = 1", "location", 12, location(1))
    yield Case("`location`, α = 0.5", "location", 12, location(0.5))
    yield Case("`location`, α = 1, 5% lapses", "location", 12, location(1, lapse=0.05))
    yield Case("`location`, 10% learning", "location", 6, {"improvement": 0.1})
    yield Case("`motion`, α = 0.9, near the ceiling", "motion", 12, {"threshold": {"direction": 0.9, "opposite": 0.9}})
    retest = {"retest_gain": 0.15, "transfer": {}}
    yield Case("`vernier`, 15% retest gain, no transfer", "vernier", 15, retest)
    for gain in (0.13, 0.06, 0.03):
        yield Case(f"`paper`, one group, gain {gain}", "paper", 15, {"gain": gain, "transfer_fixed": 1}, groups=1)
    yield Case("`paper`, gains that differ by SD 0.06", "paper", 7, {"gain": 0.08, "gain_sd": 0.06})
    whole = {"transfer": {"trained": {"offset-turned": 1}}, "retest_gain": 0.15}
    yield Case("`vernier`, full transfer", "vernier", 12, whole)
    yield Case("`location`, full transfer", "location", 12, {"transfer": {}, "transfer_fixed": 1})
    yield Case("`paper`, one group", "paper", 15, NO_ACCURACY | {"transfer_fixed": 1}, groups=1)


def true_scores(planted, person, task):
    """Return the accuracy that was planted for a person's first and last training session, without the day's luck."""
    learner, (stage,) = person.learner, (stage for stage in person.example.course.taken if stage.trains)
    levels = np.array(task.procedure.levels)
    steady = planted.model_copy(update={"day_sd": 0})
    pasts = [], [stage] * (len(person.training) - 1)
    return [
        planted.p_correct(task, levels, steady.threshold_of(learner._replace(past=past), stage, task)).mean()
        for past in pasts
    ]


def true_gain_in_d_prime(planted, person):
    """Return the gain from the first test to the last that was planted for a person, at the middle level."""
    course = person.example.course
    first, *between, last = course.taken
    (task,) = course.trained_tasks
    steady = planted.model_copy(update={"day_sd": 0})
    pasts = {first: [], last: [first, *(stage for stage in between for _ in range(stage.most_sessions))]}
    middle = statistics.geometric_mean(task.procedure.levels)
    before, after = (
        middle / steady.threshold_of(person.learner._replace(past=past), stage, task) for stage, past in pasts.items()
    )
    return after - before


def true_index(planted, finding, summary, course):
    share = planted.transfer_to(next(task for task in course.tasks if task.name == finding.task), course, summary.group)
    return 1 - share if summary.index_kind == "si" else share


def play(case, studies):
    settings = settings_of(case)
    planted = settings.observer.changed("", day_sd=settings.observer.usual_day_sd)
    simulator = Simulator(settings, planted, settings.analysis, seed=derive_seed(0, repr(case)))
    in_d_prime = settings.examples[0].course.tasks[0].measure == "d_prime"
    estimates, truths, covered = [], [], []
    counts = dict.fromkeys(("claims", "of_training", "any_p", "specific"), 0)
    for study in simulator.studies(case.size, range(studies)):
        headline = simulator.headline(study)
        learning = headline.learnings[0]
        estimates.append(learning.estimate)
        if planted.measure == "accuracy" and len(truths) < 200:
            of_groups = [
                np.mean(
                    [true_scores(planted, each.recruit, each.recruit.example.course.trained_tasks[0]) for each in own],
                    axis=0,
                )
                for own in study.values()
            ]
            truths.append(statistics.fmean(last / first - 1 for first, last in of_groups))
        if in_d_prime:
            truths += [true_gain_in_d_prime(planted, each.recruit) for own in study.values() for each in own]
        net = {(each.task, each.trained) for each in headline.main if all(group.control for group in each.groups)}
        counts["specific"] += any(each.estimate.p <= 0.05 for each in headline.specificities[:1])
        counts["claims"] += bool(headline.claims)
        counts["of_training"] += any(each.term or each[:2] in net for each in headline.claims)
        counts["any_p"] += any(headline.reported_p(each) <= 0.05 for each in (headline.primary, *headline.p_holm))
        for finding in headline.main:
            for summary in (summary for summary in finding.groups if summary.pooled_index.n):
                truth = true_index(planted, finding, summary, simulator.grouping.courses[summary.group])
                index = summary.pooled_index
                covered.append(index.low <= truth <= index.high)
                change = summary.estimate(Quantity.LOSS if summary.index_kind == "si" else Quantity.IMPROVEMENT)
                assert (index.low > 0, index.high < 0) == (change.low > 0, change.high < 0)
    truth = statistics.fmean(truths) if truths else planted.improvement
    has_effect = bool(planted.gain if planted.measure == "accuracy" else planted.improvement)
    return {name: count / studies for name, count in counts.items()} | {
        "has_effect": has_effect,
        "has_retest": bool(planted.retest_gain),
        "has_controls": bool(net),
        "in_d_prime": in_d_prime,
        "truth": truth,
        "mean": float(np.mean([each.value for each in estimates])),
        "covers": float(np.mean([each.low <= truth <= each.high for each in estimates])),
        "index_covers": float(np.mean(covered)) if covered else math.nan,
    }


def play_trends(sessions, studies):
    """Return how often one person's test of a trend, and that of twelve, finds one where there is none."""
    rng = random.Random(sessions)
    rules = Staircase(start=12).within(0, 90)
    trends = []
    for _ in range(12 * studies // 4):
        trials = []
        for session in range(sessions):
            alpha = 4 * 10 ** rng.gauss(0, 0.05)
            for track in (rules.begin(), rules.begin()):
                while not track.finished:
                    level = track.level
                    trials.append(
                        (session, level, rng.random() < weibull(level, alpha, slope=2, chance=0.5, lapse=0.02))
                    )
                    track = track.after(level, correct=trials[-1][2])
        cell, level, right = np.array(trials).T.copy()
        if sessions == 1:
            trends.append(within_session(level, right > 0, chance=0.5, lapse=0.02))
        else:
            function = ForcedChoice(chance=np.full(sessions, 0.5), target=np.full(sessions, 0.794), lapse=0.02)
            answers = AnswerCounts(cell.astype(int), level, right, np.ones(len(cell)))
            trends.append(over_sessions(fit_thresholds(answers, np.zeros(sessions, int), function).level))
    falls, p = np.array(trends).T
    groups = np.random.default_rng(0).choice(falls, (10 * studies, 12))
    return {"person": float(np.mean(p <= 0.05)), "group": float(np.mean([of_mean(each).p <= 0.05 for each in groups]))}


def row_of(case, studies):
    with threadpool_limits(1):
        return play_trends(case, studies) if isinstance(case, int) else play(case, studies)


def show(rows):
    def share(value):
        return "–" if math.isnan(value) else f"{value:.1%}"

    def improvement(row, key):
        return f"{row[key]:.3f} in d′" if row["in_d_prime"] else share(row[key])

    played = [(case, row) for case, row in rows if isinstance(case, Case)]
    print("| Design | People a group | True improvement | Reported | Its interval covers | An index's covers |")
    for case, row in played:
        if row["has_effect"]:
            figures = (
                improvement(row, "truth"),
                improvement(row, "mean"),
                share(row["covers"]),
                share(row["index_covers"]),
            )
            print(f"| {case.title} | {case.size} | {' | '.join(figures)} |")
    print("\n| Design | Reported | Any claim | Any p below 0.05 | With a retest gain, a claim about training |")
    retested = {case.title: row["of_training"] for case, row in played if row["has_retest"] and not row["has_effect"]}
    for case, row in played:
        if not (row["has_effect"] or row["has_retest"]):
            figures = [
                improvement(row, "mean"),
                *map(share, (row["claims"], row["any_p"], retested.get(case.title, math.nan))),
            ]
            print(f"| {case.title} | {' | '.join(figures)} |")
    for case, row in played:
        if case.observer.get("transfer_fixed") == 1 or "full transfer" in case.title:
            print(f"\nSpecificity at p < 0.05 in {case.title}: {share(row['specific'])}")
    for sessions, row in rows:
        if isinstance(sessions, int):
            print(f"\nTrends in {sessions} sessions: {share(row['person'])} of people, {share(row['group'])} of groups")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("results", type=Path)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    wanted = {f"{case} {options.studies}": case for case in (*cases(), 1, 6) if options.only in repr(case)}
    options.results.touch()
    done = dict(map(json.loads, options.results.read_text("utf-8").splitlines()))
    with ProcessPoolExecutor() as pool, options.results.open("a", encoding="utf-8") as file:
        jobs = {pool.submit(row_of, case, options.studies): key for key, case in wanted.items() if key not in done}
        for job in as_completed(jobs):
            done[jobs[job]] = job.result()
            print(json.dumps([jobs[job], job.result()]), file=file, flush=True)
    show([(case, done[key]) for key, case in wanted.items()])


if __name__ == "__main__":
    main()

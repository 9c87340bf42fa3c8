"""The models that took the people's course: each by itself, and all beside the people."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from vplab_core.errors import counted

from vplab_analysis.findings import Quantity, findings_of, main_findings
from vplab_analysis.models import Answers, ModelVariant, answers_of, contrasts, transfer_questions
from vplab_analysis.report.figures.models import Comparison, comparison_figure
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections import people
from vplab_analysis.report.sections.common import MOST_PANELS, left_out, note_adoption
from vplab_analysis.report.words import models as words
from vplab_analysis.report.words import results
from vplab_analysis.report.words.phrases import LABELS, TITLES, capital, p_value
from vplab_analysis.report.words.tests import Test
from vplab_analysis.sample import Sample
from vplab_analysis.statistics.rsa import compare_geometries

_RSA_GROUPS = 4  # with three, the smallest p is 1/6
_METHODS = {
    "reweighting": "The model followed Petrov, Dosher and Lu (2005) and Dosher, Jeter, Liu and Lu (2013), with "
    "vplab’s own values: fixed channels for orientation and frequency, in a bank for each place and a shared one, "
    "and a Hebbian read-out.",
    "network": "The model was a two-stream convolutional network with decision noise, whose layers and read-out were "
    "updated from the feedback as the trials came.",
}


def model_section(variant: ModelVariant, *, current: bool, alpha: float) -> Section:
    """Return one model's results, in the figures that people's have."""
    section = Section(variant.name, f"Model: {variant.name}", words.label(variant), alpha)
    sample = variant.sample
    if not current:
        section.add("caution", "It took another design than today’s study.toml, so it is not compared with others.")
    for sentence in words.limits(variant):
        section.add("caution", sentence)
    note_adoption(section, variant.results)
    if sample.included.empty:
        section.add("missing", "No observer has a result.")
        return section
    section.paragraph(
        _METHODS[sample.source],
        f"{capital(counted(len(sample.included), 'observer'))} took the same sessions as people, from examples of each",
        "answer, the frames and the feedback. One gain for each task set the first threshold.",
    )
    findings = findings_of(sample)
    main = main_findings(findings, sample)
    people.draw_learning(section, sample, [finding for finding in main if finding.trained])
    if untrained := [finding for finding in main if not finding.trained]:
        people.draw_transfer(section, sample, untrained)
    people.draw_noise(section, sample, main)
    section.table(results.estimates_table(findings, sample), "Estimates, with 95% intervals")
    section.table(results.anova_table(findings), "The groups compared, by Welch’s ANOVA", folded=True)
    section.table(results.estimates_table(findings, sample, by_condition=True), "Each condition", folded=True)
    return section


def _side_by_side(
    section: Section, sources: Mapping[str, Answers], looks: Mapping[str, int], groups: list[str]
) -> None:
    questions = list(dict.fromkeys(question for answers in sources.values() for question in answers))
    panels, rows = [], []
    for question in questions:
        estimates = {name: answers[question] for name, answers in sources.items() if question in answers}
        title, show = capital(words.question_title(question)), words.format_of(question)
        panels.append(Comparison(title, question.quantity is Quantity.IMPROVEMENT, estimates))
        for group in (group for group in groups if any(group in own for own in estimates.values())):
            cells = {
                name: f"{results.with_interval(own[group], show)}, n = {own[group].n}"
                for name, own in estimates.items()
                if group in own
            }
            rows.append({"measure": title, "group": group if len(groups) > 1 else "", **cells})
    meanings = [text for kind, text in results.INDEX_MEANINGS.items() if any(q.quantity == kind for q in questions)]
    caption = " ".join(["Estimates with their 95% intervals. The table has each n.", *meanings, left_out(len(panels))])
    section.figure("estimates", partial(comparison_figure, panels[:MOST_PANELS], looks, groups), caption.strip())
    section.table(pd.DataFrame(rows, columns=["measure", "group", *sources]), "Estimates, with 95% intervals")


def _rsa(section: Section, name: str, of_people: Answers, models: Mapping[str, Answers]) -> None:
    tests = []
    for (model, predicted), question in ((m, q) for m in models.items() for q in transfer_questions([of_people, m[1]])):
        groups = [group for group in of_people[question] if group in predicted[question]]
        if len(groups) < _RSA_GROUPS:
            continue
        what = f"RSA of {name.lower()} and {model.lower()} ({words.question_title(question)})"
        means = [np.array([answers[question][group].value for group in groups]) for answers in (of_people, predicted)]
        with section.attempt(what):
            row = compare_geometries(means[0], {model: means[1]}).iloc[0]
            if np.isfinite(row["r"]):
                result = f"r = {row['r']:.2f}, exact Mantel {p_value(row['p_exact'])}"
                if np.corrcoef(means[0], means[1])[0, 1] < 0:
                    result += ". Distances are blind to direction: the group means themselves correlate negatively"
                figures = {"measure": what, "method": "Mantel test", "estimate": row["r"], "p": row["p_exact"]}
                tests.append(Test(what, result, figures))
    section.report(tests, "Do the distances between the groups’ transfer agree?")


def comparison_section(
    samples: Sequence[Sample], variants: Sequence[ModelVariant], alpha: float
) -> tuple[Section, list[str]]:
    """Set the models beside the people and each other. Return the section, and what its summary says."""
    if not variants:
        return Section("models", ""), []
    of_people = {TITLES[sample.source]: answers for sample in samples if (answers := answers_of(sample))}
    models = {capital(words.title(v, variants).removeprefix("the ")): v.answers for v in variants if v.answers}
    labels = [*(words.label(v) for v in variants), *(LABELS.get(sample.source, "") for sample in samples)]
    label = "; ".join(dict.fromkeys(part for each in labels for part in each.split("; ") if part))
    title = "People against models" if of_people else "What the models predict"
    section = Section("models", title, label, alpha)
    summary = ["\n".join(words.predictions(variant)) for variant in variants]
    if not models:
        return section, summary
    groups = list(dict.fromkeys(name for s in (*samples, *(v.sample for v in variants)) for name in s.grouping.names))
    looks = {name: -place for place, name in enumerate(of_people)} | {name: 1 + n for n, name in enumerate(models)}
    _side_by_side(section, of_people | models, looks, groups)
    section.add("text", "How much a model improves rests on its learning rate, which is a setting. Compare transfer.")
    for one, other in itertools.combinations([variant for variant in variants if variant.answers], 2):
        first, second = words.title(one, variants), words.title(other, variants)
        found = contrasts(one.answers, other.answers)
        summary.append(words.disagreement(first, second, found, alpha, groups=len(groups) > 1))
        section.paragraph(summary[-1])
    for name, answers in of_people.items():
        _rsa(section, name, answers, models)
    return section, summary

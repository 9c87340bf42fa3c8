"""The models that took the people's course: each by itself, and all beside the people."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from vplab_core.arrays import Array

from vplab_analysis.findings import Quantity, findings_of, main_findings
from vplab_analysis.models import Answers, ModelVariant, answers_of, contrasts, transfer_questions
from vplab_analysis.report.figures.models import SourcesPanel, comparison_figure
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections import people
from vplab_analysis.report.sections.common import MOST_PANELS, left_out, note_adoption
from vplab_analysis.report.words import models as words
from vplab_analysis.report.words import results, tables
from vplab_analysis.report.words.phrases import LABELS, TITLES, capital, joined, p_value, with_interval
from vplab_analysis.report.words.prose import prose
from vplab_analysis.report.words.tests import Test
from vplab_analysis.sample import Sample
from vplab_analysis.settings import AnalysisSettings
from vplab_analysis.statistics.rsa import compare_geometries

_RSA_GROUPS = 4  # with three, the smallest p is 1/6


def model_section(variant: ModelVariant, settings: AnalysisSettings, *, current: bool) -> Section:
    """Return one model's results, in the figures that people's have."""
    section = Section(variant.name, f"Model: {variant.name}", label=words.label(variant), settings=settings)
    sample = variant.sample
    if not current:
        section.add("caution", "It took another design than today’s study.toml, so it is not compared with others.")
    for sentence in words.limits(variant):
        section.add("caution", sentence)
    note_adoption(section, variant.results)
    if sample.included.empty:
        section.add("missing", "No observer has a result.")
        return section
    section.paragraph(prose("methods.model_observers", source=sample.source, observers=len(sample.included)))
    findings = findings_of(sample)
    main = main_findings(findings, sample)
    people.draw_learning(section, sample, [finding for finding in main if finding.trained])
    if untrained := [finding for finding in main if not finding.trained]:
        people.draw_transfer(section, sample, untrained)
    people.draw_noise(section, sample, main)
    section.table(tables.estimates_table(findings, sample), "Estimates, with 95% intervals")
    section.table(tables.anova_table(findings), "The groups compared, by Welch’s ANOVA", folded=True)
    section.table(tables.estimates_table(findings, sample, by_condition=True), "Each condition", folded=True)
    return section


def _side_by_side(
    section: Section, sources: Mapping[str, Answers], looks: Mapping[str, int], groups: list[str]
) -> None:
    questions = list(dict.fromkeys(question for answers in sources.values() for question in answers))
    panels = []
    rows = []
    for question in questions:
        estimates = {name: answers[question] for name, answers in sources.items() if question in answers}
        title = capital(words.question_title(question))
        panels.append(SourcesPanel(title, is_share=question.quantity is Quantity.IMPROVEMENT, estimates=estimates))
        for group in groups:
            cells = {
                name: f"{with_interval(own[group], words.format_of(question))}, n = {own[group].n}"
                for name, own in estimates.items()
                if group in own
            }
            if cells:
                rows.append({"measure": title, "group": group if len(groups) > 1 else "", **cells})
    meanings = results.index_meanings([question.quantity for question in questions])
    caption = joined("Estimates with their 95% intervals. The table has each n.", *meanings, left_out(len(panels)))
    section.figure("estimates", partial(comparison_figure, panels[:MOST_PANELS], looks, groups), caption)
    section.table(pd.DataFrame(rows, columns=["measure", "group", *sources]), "Estimates, with 95% intervals")


def _mantel_test(what: str, of_people: Array, of_model: Array) -> Test | None:
    """Correlate the distances between two sets of group means, unless those of either do not vary."""
    row = compare_geometries(of_people, {"model": of_model}).iloc[0]
    if not np.isfinite(row["r"]):
        return None
    result = f"r = {row['r']:.2f}, exact Mantel {p_value(row['p_exact'])}"
    if np.corrcoef(of_people, of_model)[0, 1] < 0:
        result += ". Distances are blind to direction: the group means themselves correlate negatively"
    return Test(what, result, {"measure": what, "method": "Mantel test", "estimate": row["r"], "p": row["p_exact"]})


def _rsa(section: Section, name: str, of_people: Answers, models: Mapping[str, Answers]) -> None:
    tests = []
    for model, predicted in models.items():
        for question in transfer_questions([of_people, predicted]):
            groups = [group for group in of_people[question] if group in predicted[question]]
            if len(groups) < _RSA_GROUPS:
                continue
            what = f"RSA of {name.lower()} and {model.lower()} ({words.question_title(question)})"
            people_means = np.array([of_people[question][group].value for group in groups])
            model_means = np.array([predicted[question][group].value for group in groups])
            with section.attempt(what):
                if test := _mantel_test(what, people_means, model_means):
                    tests.append(test)
    section.report(tests, "Do the distances between the groups’ transfer agree?")


def _label(samples: Sequence[Sample], variants: Sequence[ModelVariant]) -> str:
    """Join the labels of all models and people, with each warning once."""
    labels = [*map(words.label, variants), *(LABELS.get(sample.source, "") for sample in samples)]
    warnings = [warning for label in labels for warning in label.split("; ")]
    return joined(*dict.fromkeys(warnings), by="; ")


def comparison_section(
    samples: Sequence[Sample], variants: Sequence[ModelVariant], settings: AnalysisSettings
) -> tuple[Section, list[str]]:
    """Set the models beside the people and each other. Return the section, and what its summary says."""
    if not variants:
        return Section("models", ""), []
    of_people = {TITLES[sample.source]: answers for sample in samples if (answers := answers_of(sample))}
    title = "People against models" if of_people else "What the models predict"
    section = Section("models", title, label=_label(samples, variants), settings=settings)
    summary = ["\n".join(words.predictions(variant)) for variant in variants]
    answering = [variant for variant in variants if variant.answers]
    if not answering:
        return section, summary
    models = {capital(words.title(each, variants).removeprefix("the ")): each.answers for each in answering}
    everyone = [*samples, *(variant.sample for variant in variants)]
    groups = list(dict.fromkeys(name for sample in everyone for name in sample.grouping.names))
    # People take the first look and then count back, so a model keeps its own whichever people there are.
    looks = {name: -place for place, name in enumerate(of_people)}
    looks |= {name: place for place, name in enumerate(models, 1)}
    _side_by_side(section, of_people | models, looks, groups)
    section.add("text", "How much a model improves rests on its learning rate, which is a setting. Compare transfer.")
    for one, other in itertools.combinations(answering, 2):
        both = f"{words.title(one, variants)} and {words.title(other, variants)}"
        found = contrasts(one.answers, other.answers)
        verdict = words.disagreement(both, found, alpha=settings.alpha, name_groups=len(groups) > 1)
        section.paragraph(verdict)
        summary.append(verdict)
    for name, answers in of_people.items():
        _rsa(section, name, answers, models)
    return section, summary

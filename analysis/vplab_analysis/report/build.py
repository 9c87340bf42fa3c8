"""Puts the report together from whatever a study holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import pandas as pd
from vplab_core.errors import listed
from vplab_core.storage import runs
from vplab_course.forms.design import Design
from vplab_course.forms.form import Form
from vplab_course.groups import Group, Groups
from vplab_participants.journals.entries import Source

from vplab_analysis.models import ModelVariant
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections import checks, invariance, layers, methods, models, networks, people
from vplab_analysis.report.words.indices import Published, shared_with
from vplab_analysis.report.words.procedure import ShownContrast
from vplab_analysis.report.words.references import Work
from vplab_analysis.report.write import Report
from vplab_analysis.sample import Sample
from vplab_analysis.scores.people import People
from vplab_analysis.settings import AnalysisSettings

PublishedFor = Callable[[Groups[Group]], Mapping[str, Published]]
"""Given a design, returns the published means of `people` and `networks` that it shares."""
_FULL_VARIANTS = 3
_PEOPLE_TABLES = ("participants", "sessions", "aborts", "measures", "changes", "learning_curves", "bias")
_OBSERVER_TABLES = ("measures", "changes", "learning_curves", "bias")
_NETWORK_TABLES = ("networks", "layers", "distances", "batches")
_CNN_TABLES = ("choice", "same_different", "curves", "loss")


@dataclass(frozen=True)
class Contents:
    """What a study holds."""

    name: str
    design: Form[Group]
    people: People
    simulations: Sequence[runs.Result]
    cnns: Sequence[runs.Result]
    models: Sequence[ModelVariant]
    design_identity: str
    """The hash that a model has if it took today's design."""
    unfinished: Sequence[str]
    """A sentence on each kind of run that has no result."""
    set_aside: Sequence[str]
    """A sentence on each person and run whose records are not sound."""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables, by name."""
        tables = {name: getattr(self.people, name) for name in _PEOPLE_TABLES}
        for name in _OBSERVER_TABLES:
            parts = [tables[name], *(getattr(model.sample.people, name) for model in self.models)]
            filled = [part for part in parts if len(part)]
            tables[name] = pd.concat(filled, ignore_index=True) if filled else tables[name]
        tables |= {name: runs.gather(self.simulations, name) for name in _NETWORK_TABLES}
        return tables | {name: runs.gather(self.cnns, name) for name in _CNN_TABLES}


def _gaps(contents: Contents, samples: Sequence[Sample]) -> Section:
    section, table = Section("missing", "What is missing"), contents.people.participants
    unsound = [each.label for each in contents.people.set_aside]
    if not samples:
        section.add("missing", "No people: use `vplab run`, `vplab import` or `vplab cohort`.")
    if waiting := list(table.loc[table["source"].isna() & ~table["participant"].isin(unsound), "participant"]):
        section.add("missing", f"Enrolled, with no session: {', '.join(waiting)}.")
    could_simulate = isinstance(contents.design, Design) and {sample.source for sample in samples} != {"imported"}
    if not contents.simulations and could_simulate:
        section.add("missing", "No two-stream networks, and so no comparison with people: use `vplab simulate`.")
    if not contents.models and {sample.source for sample in samples} != {"imported"}:
        section.add("missing", "No model has taken the course: use `vplab simulate --observer reweighting`.")
    if not contents.cnns and could_simulate:
        section.add("missing", "No CNN invariance study: use `vplab invariance`.")
    for sentence in contents.unfinished:
        section.add("missing", sentence)
    return section


def _network_sections(
    contents: Contents, samples: Sequence[Sample], settings: AnalysisSettings, published: PublishedFor
) -> tuple[list[Section], list[str]]:
    """Return the sections of both network studies, with their methods last, and their answers."""
    variants = networks.Variant.all_of(contents.simulations, contents.design)
    full = variants if len(variants) <= _FULL_VARIANTS else variants[:1]
    sections, answers = [], []
    for variant in full:
        section, answer = networks.behaviour_section(
            variant, published(variant.grouping.design)["networks"], brief=False
        )
        layers.add_layers(section, variant, settings.layer_step)
        sections.append(section)
        answers.append(answer)
    if len(variants) > 1:
        sections.append(networks.robustness_section(variants))
    sections += [
        networks.behaviour_section(variant, published(variant.grouping.design)["networks"], brief=True)[0]
        for variant in variants[len(full) :]
    ]
    for sample in (sample for sample in samples if sample.has("li")):
        cites = bool(shared_with(published(sample.grouping.design)["people"], sample.grouping))
        sections += [networks.comparison_section(sample, variant, cites=cites) for variant in full]
    cnns: dict[str, list[runs.Result]] = {}
    for result in contents.cnns:
        cnns.setdefault(result.labels["variant"], []).append(result)
    for results in cnns.values():
        section, answer = invariance.invariance_section(results)
        sections.append(section)
        answers.append(answer)
    return [*sections, methods.network_methods(variants, cnns)], answers


def build_report(
    contents: Contents,
    settings: AnalysisSettings,
    *,
    published: PublishedFor,
    shown_contrast: ShownContrast,
) -> Report:
    """Compute and word the report. Sources and variants are never pooled."""
    present = set(contents.people.participants["source"])
    samples = [Sample.of(contents.people, source, contents.design) for source in get_args(Source) if source in present]
    results, later, summary = [], [], []
    for sample in samples:
        section, answers = people.results_section(sample, settings, published(sample.grouping.design)["people"])
        results.append(section)
        summary += answers
        later += [
            checks.checks_section(sample, cites=Work.MANENTI in section.works, alpha=settings.alpha),
            methods.people_methods(sample, section, shown_contrast, lapse=settings.lapse),
        ]
    current = [model for model in contents.models if model.design == contents.design_identity]
    comparison, predictions = models.comparison_section(samples, current, settings.alpha)
    results.append(comparison)
    summary += predictions
    for model in contents.models:
        is_current = model.design == contents.design_identity
        results.append(models.model_section(model, current=is_current, alpha=settings.alpha))
    (*of_networks, their_methods), answers = _network_sections(contents, samples, settings, published)
    unsound = Section("set-aside", "Set aside")
    for sentence in contents.set_aside:
        unsound.add("caution", sentence)
    sections = [unsound, *results, *of_networks, *later, their_methods, _gaps(contents, samples)]
    summary = [*filter(None, [*summary, *answers])] or ["This study holds no results yet."]
    if names := [each.label for each in contents.people.set_aside]:
        summary.insert(0, f"Not in these results, for their records are not sound: {listed(names)}.")
    return Report(contents.name, [*summary, *contents.unfinished], [s for s in sections if s.blocks], contents.tables())

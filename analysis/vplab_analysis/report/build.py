"""Puts the report together from whatever a study holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args

import pandas as pd
from vplab_core.errors import listed
from vplab_course.batches import suits_batches
from vplab_course.design import Design
from vplab_participants import runs
from vplab_participants.absent import Absent
from vplab_participants.journals.entries import Source

from vplab_analysis.measures.people import People
from vplab_analysis.measures.sample import Sample
from vplab_analysis.predictions import ModelVariant
from vplab_analysis.report.page import Section
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics import checks, models, similarity
from vplab_analysis.report.topics.flow import flow_of
from vplab_analysis.report.topics.invariance.section import invariance_section
from vplab_analysis.report.topics.learning.section import results_section
from vplab_analysis.report.topics.methods import section as methods
from vplab_analysis.report.topics.methods.tasks import ShownContrast
from vplab_analysis.report.topics.networks.behaviour import behaviour_section
from vplab_analysis.report.topics.networks.layers import add_layers
from vplab_analysis.report.topics.networks.robustness import robustness_section
from vplab_analysis.report.topics.networks.variant import Variant
from vplab_analysis.report.topics.opening import opening_of
from vplab_analysis.report.variants import titles_of
from vplab_analysis.report.write import Report
from vplab_analysis.settings import AnalysisSettings

_MOST_VARIANTS_IN_FULL = 3
"""With more variants of the two-stream network than this, only the first gets its figures."""
_PEOPLE_TABLES = ("participants", "sessions", "aborts", "measures", "changes", "learning_curves", "bias")
_OBSERVER_TABLES = ("measures", "changes", "learning_curves", "bias")
_NETWORK_TABLES = ("networks", "layers", "distances", "batches")
_CNN_TABLES = ("choice", "same_different", "curves", "loss")


@dataclass(frozen=True)
class Contents:
    """Everything in a study that the report is made from."""

    name: str
    design: Design
    people: People
    absent: Sequence[Absent]
    """The people who are counted but have no data, such as those who failed screening."""
    simulations: Sequence[runs.RunResult]
    """The runs of the two-stream network."""
    cnns: Sequence[runs.RunResult]
    """The runs of the CNN invariance study."""
    models: Sequence[ModelVariant]
    """The model observers, by variant."""
    unfinished: Sequence[str]
    """A sentence on each kind of run that has no result."""
    set_aside: Sequence[str]
    """A sentence on each person and run that is left out because its records are damaged."""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables, by name."""
        tables = {name: getattr(self.people, name) for name in _PEOPLE_TABLES}
        for name in _OBSERVER_TABLES:
            parts = [tables[name], *(getattr(model.sample.people, name) for model in self.models)]
            filled = [part for part in parts if len(part)]
            tables[name] = pd.concat(filled, ignore_index=True) if filled else tables[name]
        tables |= {name: runs.gather(self.simulations, name) for name in _NETWORK_TABLES}
        return tables | {name: runs.gather(self.cnns, name) for name in _CNN_TABLES}


def _set_aside_section(contents: Contents) -> Section:
    section = Section("set-aside", "Set aside")
    for sentence in contents.set_aside:
        section.add("caution", sentence)
    return section


def _missing_section(contents: Contents, samples: Sequence[Sample]) -> Section:
    """Return the section that says which data the study lacks, and which command would make them."""
    section = Section("missing", "What is missing")
    if not samples:
        section.add("missing", "No people: use `vplab run`, `vplab import` or `vplab cohort`.")
    table = contents.people.participants
    set_aside = [each.label for each in contents.people.set_aside]
    if waiting := list(table.loc[table["source"].isna() & ~table["participant"].isin(set_aside), "participant"]):
        section.add("missing", f"Enrolled, with no session: {', '.join(waiting)}.")
    only_imports = {sample.source for sample in samples} == {"imported"}
    could_simulate = not only_imports and suits_batches(contents.design.examples[0].course)
    if not contents.simulations and could_simulate:
        section.add("missing", "No two-stream networks, and so no comparison with people: use `vplab simulate`.")
    if not contents.models and not only_imports:
        section.add("missing", "No model has taken the course: use `vplab simulate --observer reweighting`.")
    if not contents.cnns and could_simulate:
        section.add("missing", "No CNN invariance study: use `vplab invariance`.")
    for sentence in contents.unfinished:
        section.add("missing", sentence)
    return section


@dataclass
class _Draft:
    """The report while it is being built. The results come first, and the checks and methods follow as appendices."""

    results: list[Section] = field(default_factory=list)
    appendices: list[Section] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    """Each section's answer in full."""
    opening: Section | None = None
    summary: list[str] = field(default_factory=list)
    """The answers that the opening leaves out."""

    def add(self, section: Section, *answers: str, sample: Sample | None = None) -> None:
        """Add a section of results, with its answers.

        The first section that comes with a `sample` in which anyone is included gives the report its opening. The
        answers of all other sections go into the summary.
        """
        self.results.append(section)
        given = [answer for answer in answers if answer]
        self.answers += given
        if self.opening is None and sample and sample.included_people:
            self.opening = opening_of(sample, section)
        else:
            self.summary += given

    def final_opening(self) -> Section:
        """Return the opening.

        If no sample gave one, the first answer is taken out of the summary and shown with the report's first figure.
        """
        if self.opening:
            return self.opening
        illustrated = next((section for section in self.results if section.figures), None)
        opening = Section("", "", label=illustrated.label if illustrated else "")
        opening.add("text", self.summary.pop(0) if self.summary else "This study holds no results yet.")
        opening.items += [item for item in illustrated.items if item.figure][:1] if illustrated else []
        return opening


def _add_models(draft: _Draft, contents: Contents, samples: Sequence[Sample], settings: AnalysisSettings) -> None:
    """Add the comparison of people with the models that took today's design, and then each model's own section."""
    todays_design = contents.design.identity() if contents.models else ""
    current = [model for model in contents.models if model.design == todays_design and not model.is_older]
    section, answers = models.comparison_section(samples, current, settings)
    draft.add(section, *answers)
    for model in contents.models:
        section = models.model_section(model, contents.models, settings, current=model.design == todays_design)
        draft.add(section, sample=model.sample)


def _add_two_streams(draft: _Draft, variants: Sequence[Variant], samples: Sequence[Sample], *, layer_step: int) -> None:
    """Add the two-stream network's variants, and compare their transfer with that of each sample of people."""
    in_full = variants if len(variants) <= _MOST_VARIANTS_IN_FULL else variants[:1]
    for variant in in_full:
        section, answer = behaviour_section(variant, brief=False)
        add_layers(section, variant, layer_step)
        draft.add(section, answer)
    if len(variants) > 1:
        draft.add(robustness_section(variants))
    for variant in variants[len(in_full) :]:
        section, _ = behaviour_section(variant, brief=True)
        draft.add(section)
    for sample in samples:
        if sample.has("li"):
            for variant in in_full:
                draft.add(similarity.comparison_section(sample, variant))


def _set_aside_note(contents: Contents) -> list[str]:
    """Return a sentence that names the people who were set aside, or no sentence if nobody was."""
    names = [each.label for each in contents.people.set_aside]
    return [f"Not in these results, for their records are not sound: {listed(names)}."] if names else []


def build_report(contents: Contents, settings: AnalysisSettings, shown_contrast: ShownContrast) -> Report:
    """Compute the results, and put them into words.

    Versions of the design, variants of a model and sources of data are never pooled, except for the booth and online.
    """
    present = set(contents.people.pooled_sources)
    sources = [source for source in get_args(Source) if source in present]
    samples = [sample for source in sources for sample in Sample.all_of(contents.people, source, contents.design)]
    draft = _Draft()
    largest_n = {source: max(len(each.included) for each in samples if each.source == source) for source in sources}
    for sample in samples:
        section, answer = results_section(sample, settings)
        draft.add(section, answer, sample=sample if len(sample.included) == largest_n[sample.source] else None)
        flow = flow_of(sample, contents.absent, with_sourceless=sample.source == sources[0])
        draft.appendices.append(
            checks.checks_section(sample, settings, flow, cites=Citation.MANENTI in section.citations)
        )
        draft.appendices.append(methods.people_methods(sample, section, flow, shown_contrast))
    _add_models(draft, contents, samples, settings)
    variants = Variant.all_of(contents.simulations, contents.design)
    _add_two_streams(draft, variants, samples, layer_step=settings.layer_step)
    by_name = runs.by_variant(contents.cnns)
    titles = titles_of(
        "CNN invariance", {name: cnn_runs[0].settings["invariance"] for name, cnn_runs in by_name.items()}
    )
    cnns = {titles[name]: cnn_runs for name, cnn_runs in by_name.items()}
    for title, results in cnns.items():
        draft.add(*invariance_section(results, title))
    draft.appendices.append(methods.network_methods(variants, cnns))
    sections = [_set_aside_section(contents), *draft.results, *draft.appendices, _missing_section(contents, samples)]
    set_aside_note = [] if draft.opening else _set_aside_note(contents)
    opening = draft.final_opening()
    return Report(
        title=contents.name,
        opening=opening,
        summary=[
            *(item.text for item in opening.items if not item.figure),
            *draft.summary,
            *set_aside_note,
            *contents.unfinished,
        ],
        answers=[*_set_aside_note(contents), *draft.answers, *contents.unfinished],
        sections=[section for section in sections if section.items],
        tables=contents.tables(),
    )

"""Puts the report together from whatever a study holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pandas as pd
from vplab_core import runs
from vplab_course.forms.design import Design
from vplab_course.groups import Group, Groups
from vplab_participants.entries import Source

from vplab_analysis.people import People
from vplab_analysis.report import checks, human, invariance, layers, methods, networks, plots, tasks
from vplab_analysis.report.page import Section, write_report
from vplab_analysis.settings import AnalysisSettings

_FULL_VARIANTS = 3
_NETWORK_TABLES = ("networks", "layers", "distances", "batches")
_CNN_TABLES = ("choice", "same_different", "curves", "loss")


@dataclass(frozen=True)
class Contents:
    """What a study holds."""

    name: str
    design: Groups[Group]
    people: People
    simulations: Sequence[runs.Result]
    cnns: Sequence[runs.Result]
    unfinished: Sequence[str]
    """A sentence on each kind of run that has no result."""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables, by name."""
        people = self.people
        tables = {"participants": people.participants, "sessions": people.sessions, "aborts": people.aborts}
        tables |= {"measures": people.measures, "changes": people.changes}
        tables |= {name: runs.gather(self.simulations, name) for name in _NETWORK_TABLES}
        return tables | {name: runs.gather(self.cnns, name) for name in _CNN_TABLES}


def _gaps(contents: Contents, has_people: bool) -> Section:
    section, table = Section("missing", "What is missing"), contents.people.participants
    if not has_people:
        section.add("missing", "No people: use `vplab run`, `vplab import` or `vplab cohort`.")
    if waiting := list(table.loc[table["source"].isna(), "participant"]):
        section.add("missing", f"Enrolled, with no session: {', '.join(waiting)}.")
    if not contents.simulations and isinstance(contents.design, Design):
        section.add("missing", "No two-stream networks, and so no comparison with people: use `vplab simulate`.")
    if not contents.cnns and isinstance(contents.design, Design):
        section.add("missing", "No CNN invariance study: use `vplab invariance`.")
    for sentence in contents.unfinished:
        section.add("missing", sentence)
    return section


def build_report(
    folder: Path,
    contents: Contents,
    settings: AnalysisSettings,
    outlier_threshold: float,
    published: dict[str, human.Published],
) -> tuple[Path, list[str]]:
    """Write the report, and return its page and its summary. Sources and variants are never pooled."""
    present = set(contents.people.participants["source"])
    samples = [human.Sample.of(contents.people, s, contents.design) for s in get_args(Source) if s in present]
    on_paper = [sample for sample in samples if sample.has_paper_indices]
    variants = networks.Variant.all_of(contents.simulations, contents.design)
    full = variants if len(variants) <= _FULL_VARIANTS else variants[:1]
    cnns: dict[str, list[runs.Result]] = {}
    for result in contents.cnns:
        cnns.setdefault(result.labels["variant"], []).append(result)
    with plots.styled():
        answered = [human.results_section(sample, settings, published["people"]) for sample in on_paper]
        answered += [tasks.tasks_section(sample) for sample in samples if sample.has_long_form]
        for variant in full:
            answered.append(networks.behaviour_section(variant, published["networks"], brief=False))
            layers.add_layers(answered[-1][0], variant, settings.layer_step)
        sections = [section for section, _ in answered]
        sections += [networks.robustness_section(variants)] if len(variants) > 1 else []
        sections += [networks.behaviour_section(v, published["networks"], brief=True)[0] for v in variants[len(full) :]]
        sections += [networks.comparison_section(sample, variant) for sample in on_paper for variant in full]
        answered += (studies := [invariance.invariance_section(results) for results in cnns.values()])
        sections += [*(section for section, _ in studies), *map(checks.checks_section, samples)]
    sections += [methods.methods_section(samples, variants, cnns, outlier_threshold), _gaps(contents, bool(samples))]
    summary = [answer for _, answer in answered if answer] or ["This study holds no results yet."]
    summary += [
        "SI is the share of the learning that is lost in a transfer test: 1 is none carried over, 0 is all."
    ] * (" SI " in "".join(summary))
    summary += contents.unfinished
    return write_report(folder, contents.name, summary, [s for s in sections if s.blocks], contents.tables()), summary

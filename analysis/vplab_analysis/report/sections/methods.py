"""Methods paragraphs, written from the settings stored with the data and not from today's study.toml."""

from collections.abc import Iterable, Sequence

from vplab_core.errors import counted
from vplab_core.provenance import versions
from vplab_core.storage import runs
from vplab_course.forms.design import TiltGroup
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import DISCARD
from vplab_stimuli.units import unit_of

from vplab_analysis.report.page import Section
from vplab_analysis.report.variant import Variant
from vplab_analysis.report.words import procedure
from vplab_analysis.report.words.phrases import TITLES, noun_of, series
from vplab_analysis.report.words.prose import prose
from vplab_analysis.report.words.references import Work
from vplab_analysis.report.words.task import either
from vplab_analysis.sample import Sample
from vplab_analysis.scores.cells import Method
from vplab_analysis.scores.measures import FAR_OUTSIDE
from vplab_analysis.statistics.curves import LAPSE, PERCENT_CORRECT


def _participants(sample: Sample) -> str:
    people = sample.included
    sizes = people["group"].value_counts()
    facts = []
    for column in ("sex", "handedness"):
        if len(counts := people[column].value_counts()):
            facts.append(f"{column}: " + ", ".join(f"{count} {name}" for name, count in counts.items()))
    if len(ages := people["age"].dropna().astype(float)):
        spread = f", SD {ages.std():.1f}" if len(ages) > 1 else ""
        facts.append(f"mean age {ages.mean():.1f} years{spread}, known for {len(ages)}")
    text = f"The analysis included {counted(len(people), 'person', 'people')}"
    if facts:
        text += f" ({'; '.join(facts)})"
    if len(sizes) > 1:
        text += ": " + series(f"{sizes[name]} in {name}" for name in sample.grouping.names)
    statuses = sample.everyone.loc[~sample.everyone["included"], "status"].value_counts()
    if len(statuses):
        text += ". Not included: " + series(f"{count} ({status})" for status, count in statuses.items())
    return f"{text}."


def _scoring(section: Section, sample: Sample) -> list[str]:
    """Say how sessions were scored, and add the works that this cites."""
    measures = sample.measures
    methods = set(measures.loc[measures["threshold"].notna(), "method"])
    by_accuracy = (measures["measure"] == "accuracy").any()
    sentences = []
    if sample.included["sn"].gt(0).any() and (by_accuracy or Method.FIT in methods):
        section.works.add(Work.JONES)
        threshold = either(each.outlier_threshold for each in sample.each)
        dropped, answered = sample.sessions["n_outliers"].sum(), sample.sessions["n_answered"].sum()
        sentences.append(prose("methods.outliers", threshold=threshold, dropped=dropped, answered=answered))
    if by_accuracy:
        sentences.append("Accuracy was the share of right answers among the answered trials that had one.")
    if Method.REVERSALS in methods:
        sentences.append(prose("methods.reversals", settings_known=bool(sample.setups), usual_discard=DISCARD))
    if Method.POSTERIOR in methods:
        sentences.append(prose("methods.posterior"))
    if Method.FIT in methods:
        lapse = section.settings.lapse
        sentences.append(
            prose("methods.weibull_fit", only_method=len(methods) == 1, lapse=lapse, far_outside=FAR_OUTSIDE)
        )
    return sentences


def _statistics(sample: Sample, works: set[Work]) -> list[str]:
    changes = sample.changes
    indices = prose(
        "methods.changes", measures=set(changes["measure"]), index_kinds=set(changes["index_kind"].dropna())
    )
    tests = prose(
        "methods.statistics",
        has_intervals=len(changes) > 0 and len(sample.included) > 1,
        works=works,
        percent_correct=PERCENT_CORRECT,
        lapse=LAPSE,
        version=versions().get("vplab"),
    )
    return [indices, tests]


def _references(section: Section) -> None:
    if section.works:
        section.add("heading", "References")
    for entry in sorted(work.entry for work in section.works):
        section.add("text", entry)


def people_methods(sample: Sample, results: Section, shown_contrast: procedure.ShownContrast) -> Section:
    """Return the methods of one source, whose `results` say which statistics were used."""
    section = Section(
        key=f"{sample.source}-methods",
        title=f"{TITLES[sample.source]}: methods",
        label=results.label,
        settings=results.settings,
    )
    if sample.included.empty:
        return section
    section.works |= results.works
    setups = sorted(sample.setups, key=lambda setup: sample.grouping.place(str(setup.group)))
    section.add("heading", "Participants and procedure")
    if setups:
        if caution := procedure.mixed_settings(setups):
            section.add("caution", caution)
        origin = f"The design was that of {Work.MANENTI}." if Work.MANENTI in results.works else ""
        section.paragraph(origin, _participants(sample), *procedure.apparatus_sentences(setups))
        for text in (*procedure.task_paragraphs(setups, shown_contrast), procedure.course_paragraph(setups)):
            section.paragraph(text)
        if any(isinstance(task.procedure, QuestPlus) for task in sample.tasks.values()):
            section.works.add(Work.WATSON)
    else:
        section.paragraph(_participants(sample))
        section.add("missing", "The procedure is not stored with these data. Describe it yourself.")
    section.add("heading", "Analysis")
    section.paragraph(*_scoring(section, sample), *_statistics(sample, results.works))
    _references(section)
    return section


def _varied(field: str, values: Iterable[float | str]) -> str:
    shown = [value if isinstance(value, str) else f"{value:g}{unit_of(field)}" for value in values]
    return f"{noun_of(field)} {series(shown, 'or')}"


def _group(group: TiltGroup) -> str:
    low, high = min(group.offsets_deg), max(group.offsets_deg)
    offsets = f"±{low:g}°" if low == high else f"{len(group.offsets_deg)} offsets a side, from {low:g}° to {high:g}°"
    text = f"Group {group.name} trained at {offsets}"
    if group.vary:
        text += ", with " + series(_varied(field, values) for field, values in group.vary.items())
    return f"{text}."


def _network(variant: Variant) -> str:
    frozen = variant.settings["frozen_layers"]
    return prose(
        "methods.two_streams",
        settings=variant.settings,
        frozen=series(f"layer {number}" for number in frozen) if isinstance(frozen, list) else f"{frozen} layers",
        group_sentences=[_group(group) for group in variant.grouping.design.groups if isinstance(group, TiltGroup)],
        torch_version=variant.results[0].versions.get("torch"),
    )


def _cnns(results: Sequence[runs.Result]) -> str:
    trained = [result for result in results if "steps" in result.details]
    return prose(
        "methods.cnns",
        settings=results[0].settings["invariance"],
        networks=sorted({result.labels["network"] for result in results} - {"pixels"}),
        converged=len([result for result in trained if result.details["converged"]]),
        trained=len(trained),
    )


def network_methods(variants: Sequence[Variant], cnns: dict[str, list[runs.Result]]) -> Section:
    """Return the methods of both network studies."""
    section = Section("methods", "Networks: methods")
    for variant in variants:
        section.add("heading", variant.name)
        section.paragraph(_network(variant))
        section.works.add(Work.MANENTI)
    for name, results in cnns.items():
        section.add("heading", name)
        section.paragraph(_cnns(results))
        section.works.add(Work.BISCIONE)
    _references(section)
    return section

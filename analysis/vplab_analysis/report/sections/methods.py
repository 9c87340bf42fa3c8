"""Methods paragraphs, written from the settings stored with the data and not from today's study.toml."""

from collections.abc import Iterator, Sequence

from vplab_core.errors import counted
from vplab_core.provenance import versions
from vplab_core.storage import runs
from vplab_course.forms.design import TiltGroup
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import DISCARD

from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.networks import Variant
from vplab_analysis.report.words import procedure
from vplab_analysis.report.words.phrases import LABELS, TITLES, noun_of, series, unit_of
from vplab_analysis.report.words.references import Work
from vplab_analysis.report.words.task import either
from vplab_analysis.sample import Sample
from vplab_analysis.scores.cells import Method
from vplab_analysis.scores.measures import FAR_OUTSIDE
from vplab_analysis.statistics.curves import LAPSE, PERCENT_CORRECT


def _participants(sample: Sample) -> str:
    people, sizes = sample.included, sample.included["group"].value_counts()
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
    others = f" Not included: {series(f'{count} ({status})' for status, count in statuses.items())}."
    return f"{text}.{others if len(statuses) else ''}"


def _scoring(sample: Sample, section: Section, lapse: float) -> Iterator[str]:
    measures, sessions = sample.measures, sample.sessions
    methods = set(measures.loc[measures["threshold"].notna(), "method"])
    by_accuracy = (measures["measure"] == "accuracy").any()
    if sample.included["sn"].gt(0).any() and (by_accuracy or Method.FIT in methods):
        section.works.add(Work.JONES)
        yield (
            f"Trials whose response time lay more than {either(each.outlier_threshold for each in sample.each)} Sn "
            "from a person’s others were left "
            f"out, after {Work.JONES}: {sessions['n_outliers'].sum():,} of {sessions['n_answered'].sum():,}."
        )
    if by_accuracy:
        yield "Accuracy was the share of right answers among the answered trials that had one."
    if Method.REVERSALS in methods:
        which = "that counted" if sample.setups else f"after the first {DISCARD}"
        yield (
            f"A staircase’s threshold was the geometric mean of its reversals {which}, "
            "and a session’s that of its tracks’."
        )
    if Method.POSTERIOR in methods:
        yield "A QUEST+ track’s threshold was the geometric mean of its posterior, and a session’s that of its tracks’."
    if Method.FIT in methods:
        which = "Any other threshold" if methods - {Method.FIT} else "A threshold"
        yield (
            f"{which} was the α of a Weibull function, fitted by maximum likelihood with a lapse rate of {lapse:g}. It "
            f"was not used if it lay outside the tested levels by more than a factor of {FAR_OUTSIDE}."
        )


def _statistics(sample: Sample, results: Section) -> Iterator[str]:
    changes = sample.changes
    measures, kinds = set(changes["measure"]), set(changes["index_kind"].dropna())
    if "threshold" in measures:
        yield "A threshold’s improvement was 1 − after/before, and thresholds were averaged and tested as logarithms."
    if "accuracy" in measures:
        yield "The improvement in accuracy was after/before − 1."
    if "transfer_index" in kinds:
        yield "The transfer index was the improvement on an untrained task over that on the trained task."
    if "si" in kinds:
        yield "The Specificity Index (SI) was (last trained − transfer)/(last trained − first)."
    if kinds:
        yield "A group’s pooled index was computed from its means, with an interval by the delta method."
    if len(changes) and len(sample.included) > 1:
        yield "Intervals and tests against zero used Student’s t, two-sided."
    if Work.JOHANSEN in results.works:
        yield f"Groups were compared by Welch’s ANOVA, after {Work.JOHANSEN}, which does not assume equal variances."
    if Work.WOBBROCK in results.works:
        yield (
            "Each person’s indices were also tested by permutation, "
            f"and by the ANOVA of aligned ranks (ART) of {Work.WOBBROCK}."
        )
    if Work.HOLM in results.works:
        yield f"Lists of like tests were adjusted after {Work.HOLM}."
    if Work.COCHRANE in results.works:
        yield (
            f"Learning curves were fitted to single trials after {Work.COCHRANE}: "
            f"the {PERCENT_CORRECT}% threshold of a "
            f"Weibull function with a lapse rate of {LAPSE:g} moved exponentially from a start to an asymptote."
        )
    yield f"The analysis used vplab {versions().get('vplab')}."


def _references(section: Section) -> None:
    if section.works:
        section.add("heading", "References")
    for entry in sorted(work.entry for work in section.works):
        section.add("text", entry)


def people_methods(
    sample: Sample, results: Section, shown_contrast: procedure.ShownContrast, *, lapse: float
) -> Section:
    """Return the methods of one source, whose `results` say which statistics were used."""
    section = Section(f"{sample.source}-methods", f"{TITLES[sample.source]}: methods", LABELS.get(sample.source, ""))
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
    section.paragraph(*_scoring(sample, section, lapse), *_statistics(sample, results))
    _references(section)
    return section


def _group(group: TiltGroup) -> str:
    low, high = min(group.offsets_deg), max(group.offsets_deg)
    offsets = f"±{low:g}°" if low == high else f"{len(group.offsets_deg)} offsets a side, from {low:g}° to {high:g}°"
    varied = [
        f"{noun_of(name)} {series((v if isinstance(v, str) else f'{v:g}{unit_of(name)}' for v in values), 'or')}"
        for name, values in group.vary.items()
    ]
    return f"Group {group.name} trained at {offsets}{', with ' + series(varied) if varied else ''}."


def _network(variant: Variant) -> str:
    s = variant.settings
    weights = "random weights" if s["weights"] == "random" else f"pretrained weights {s['weights']}"
    frozen = f"{s['frozen_layers']} layers"
    if isinstance(s["frozen_layers"], list):
        frozen = series((f"layer {number}" for number in s["frozen_layers"]), "and")
    loss = "the cross-entropy of a softmax" if s["second_softmax"] else "the cross-entropy"
    sentences = [
        f"After {Work.MANENTI}, two streams shared the convolutional layers of {s['backbone']} "
        f"({weights}, {frozen} frozen) and one linear unit that started at zero.",
        f"They were trained for {s['steps']} steps by stochastic gradient descent (rate {s['learning_rate']:g}, "
        f"momentum {s['momentum']:g}, weight decay {s['weight_decay']:g}) on {loss}.",
        f"Images had {s['canvas_px']} px at {s['pixels_per_degree']:g} px per degree, "
        f"with ImageNet’s normalisation applied to values from 0 to {s['input_range']}.",
    ]
    if "target_gain" in s:
        sentences.append(f"The contrast of all images but the reference was multiplied by {s['target_gain']:g}.")
    sentences.append(f"Each accuracy rests on at least {s['evaluation_images']} fresh images.")
    sentences += [_group(group) for group in variant.grouping.design.groups if isinstance(group, TiltGroup)]
    torch = variant.results[0].versions.get("torch")
    sentences.append(f"Networks were compared by t-tests, Type III ANOVA and Pearson correlations (torch {torch}).")
    return " ".join(sentences)


def _cnns(results: Sequence[runs.Result]) -> str:
    s, trained = results[0].settings["invariance"], [r.details for r in results if "steps" in r.details]
    networks = ", ".join(sorted({result.labels["network"] for result in results} - {"pixels"}))
    return (
        f"After {Work.BISCIONE}, networks ({networks}) were trained from scratch on {s['image_px']} px views by Adam "
        f"(rate {s['learning_rate']:g}, batch {s['batch_size']}), until the loss’s moving average had not fallen by "
        f"{s['min_fall']:g} in {s['patience']} steps ({sum(d['converged'] for d in trained)} of {len(trained)} runs) "
        f"or else for {s['max_steps']} steps. Representations were taken from "
        f"{s['layer'] or 'the last linear layer'}. Each accuracy rests on {s['trials']} trials, with tied choices "
        f"sharing the credit, and each curve on up to {s['curve_objects']} objects."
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

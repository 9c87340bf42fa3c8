"""Methods paragraphs, written from the settings stored with the data and not from today's study.toml."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from vplab_core.errors import counted
from vplab_core.provenance import versions
from vplab_course.procedures.quest import QuestPlus
from vplab_course.task import Task
from vplab_participants import runs
from vplab_stimuli.own import Setting
from vplab_stimuli.units import unit_of

from vplab_analysis.headline import Headline
from vplab_analysis.measures.sample import Sample
from vplab_analysis.naming import in_words
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import LABELS, capital, joined, noun_of, percent, series, title
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.flow import Flow
from vplab_analysis.report.topics.methods.apparatus import apparatus_sentences
from vplab_analysis.report.topics.methods.course import course_paragraph
from vplab_analysis.report.topics.methods.stimuli import either
from vplab_analysis.report.topics.methods.tasks import ShownContrast, task_paragraphs
from vplab_analysis.report.topics.networks.variant import Variant
from vplab_analysis.settings import AnalysisSettings
from vplab_analysis.statistics.curves import LAPSE
from vplab_analysis.statistics.thresholds import REACH

_DEFINITIONS = {
    "threshold": "A threshold’s improvement was 1 − after/before, "
    "and thresholds were averaged and tested as logarithms.",
    "accuracy": "The improvement in accuracy was after/before − 1, of a group’s means.",
    "d_prime": "The improvement in d′ was after − before.",
    "transfer_index": "The transfer index was the improvement on an untrained task over that on the trained task.",
    "si": "The Specificity Index (SI) was (last trained − transfer)/(last trained − first).",
}
_SPECIFICITY = {
    "specificity": "Specificity was tested within people, as the trained task’s improvement less an untrained task’s.",
    "loss": "For a task with no pre-test, specificity was tested within people, as its loss from the trained task’s "
    "last score.",
}
_CITED_METHODS = {
    Citation.JOHANSEN: f"Groups were compared by Welch’s ANOVA, after {Citation.JOHANSEN}, "
    "which does not assume equal variances.",
    Citation.WOBBROCK: "Each person’s indices were also tested by permutation, "
    "and by the ANOVA of aligned ranks (ART) of "
    f"{Citation.WOBBROCK}.",
    Citation.HOLM: f"The other main tests were adjusted for their number after {Citation.HOLM}, "
    "as was each list of like tests.",
    Citation.COCHRANE: f"Learning curves were fitted to single trials after {Citation.COCHRANE}: "
    "the threshold of a Weibull "
    f"function with a lapse rate of {LAPSE:g} moved exponentially from a start to an asymptote. The test of a trend "
    "used each session’s threshold, or within a single session a score test.",
}
"""The sentence that describes each statistical method, by the paper that it comes from."""


def _recruitment(sample: Sample, flow: Flow) -> Iterator[str]:
    """Say how many were screened and enrolled, how they came to their groups, and who is not analysed."""
    lost = sum((arm.lost for arm in flow.arms), Counter[str]())
    if out := flow.screened_out.total():
        yield f"Of {flow.enrolled + out} people who were screened, {out} {'was' if out == 1 else 'were'} not eligible."
    if lost:
        reasons = ", ".join(f"{why}: {count}" for why, count in lost.most_common())
        yield f"Of {flow.enrolled} who were enrolled, {lost.total()} did not enter the analysis ({reasons})."
    if sample.source != "booth" or not (setups := sample.setups):
        return
    if all(setup.consented for setup in setups):
        written = "" if any(sitting.browser for setup in setups for sitting in setup.sittings) else "written "
        yield f"All had normal or corrected vision, and gave {written}informed consent."
    if len(sample.grouping.names) > 1:
        by_chance = sum(setup.at_random for setup in setups)
        who = "People" if by_chance == len(setups) else f"{by_chance} of {len(setups)}"
        yield (
            f"{who} were assigned at random to one of the smallest groups."
            if by_chance
            else "The operator chose the groups."
        )
        if all(sitting.blind for setup in setups for sitting in setup.sittings):
            yield "The program did not show the operator a person’s group."


def _participants(sample: Sample, flow: Flow) -> str:
    people = sample.included
    sizes = people["group"].value_counts()
    facts = []
    for column in ("sex", "handedness"):
        if len(counts := people[column].value_counts()):
            facts.append(f"{column}: " + ", ".join(f"{count} {name}" for name, count in counts.items()))
    if len(ages := people["age"].dropna().astype(float)):
        spread = f", SD {ages.std():.1f}, range {ages.min():g} to {ages.max():g}" if len(ages) > 1 else ""
        known = f", known for {len(ages)}" if len(ages) < len(people) else ""
        facts.append(f"mean age {ages.mean():.1f} years{spread}{known}")
    text = f"The analysis included {counted(len(people), 'person', 'people')}"
    if facts:
        text += f" ({'; '.join(facts)})"
    if len(sizes) > 1:
        text += ": " + series(f"{sizes.get(name, 0)}{sample.grouping.within(name)}" for name in sample.grouping.names)
    return joined(f"{text}.", *_recruitment(sample, flow))


def _scoring(section: Section, sample: Sample) -> list[str]:
    """Return the sentences on how sessions were scored, and add the papers that they cite to the section."""
    measures = sample.measures
    fitted = measures[measures["threshold"].notna() & (measures["method"] == "fit")]
    by_accuracy = (measures["measure"] == "accuracy").any()
    sentences = []
    if sample.included["sn"].gt(0).any():
        section.citations.add(Citation.JONES)
        threshold = either(each.outlier_threshold for each in sample.included_people)
        dropped, answered = sample.sessions["n_outliers"].sum(), sample.sessions["n_answered"].sum()
        sentences.append(
            f"Trials whose response time lay more than {threshold} Sn from a person’s others were left out, "
            f"after {Citation.JONES}: {dropped:,} of {answered:,}."
        )
    if by_accuracy:
        sentences.append("Accuracy was the share of right answers among the answered trials that had one.")
    if len(chances := sorted(set(measures["chance"].dropna()))) and chances != [0.5]:
        sentences.append(f"Guessing gave {series(map(percent, chances), 'or')} right answers.")
    if (measures["d_prime"].notna() & measures["criterion"].isna()).any():
        sentences.append(
            "With one level and no signal, d′ was that of an unbiased observer who takes the largest of as many "
            "equal-variance samples as there were choices."
        )
    if measures["criterion"].notna().any():
        sentences.append(
            "d′ was z(H) − z(F) and the criterion c was −(z(H) + z(F))/2, with each rate as (count + 0.5)/(n + 1)."
        )
        if fitted["criterion"].notna().any():
            sentences.append("With several levels, d′ was that of the fitted function at their geometric mean.")
        if any(task.main.signal is not None for task in sample.tasks.values()):
            sentences.append(
                "That is the model of yes or no with equal variances. For same or different it is used as it stands, "
                "with no correction for the observer’s strategy."
            )
    if len(fitted):
        percents = sorted({f"{value:.1f}%" for value in fitted["percent_correct"].dropna()})
        at = f"{percents[0]} to {percents[-1]}" if len(percents) > 3 else series(percents, "or")
        function = f"a Weibull function at {at} correct" if percents else "a power function, at d′ = 1"
        lapse = f"{section.settings.lapse:g}"
        if (fitted["measure"] == "d_prime").any():
            lapse += " (for d′, of 0 unless a person’s trials clearly showed lapses)"
        sentences.append(
            f"Thresholds were those of {function}. It was fitted to all of a person’s trials by likelihood, with weak "
            "priors, a threshold for each session, task and condition, one slope for levels in one unit, and a lapse "
            f"rate of {lapse}. A threshold was held within a factor of {REACH} of the tested levels."
        )
    return sentences


def _statistics(sample: Sample, citations: set[Citation], settings: AnalysisSettings) -> list[str]:
    """Return the sentences that define the measures of change, and describe the tests that were used."""
    changes = sample.changes
    kinds = set(changes["index_kind"].dropna())
    used = {*changes["measure"], *kinds}
    sentences = [sentence for name, sentence in _DEFINITIONS.items() if name in used]
    headline = Headline.of(sample.findings, settings)
    for quantity in dict.fromkeys(each.finding.of_specificity for each in headline.specificities):
        sentences.append(_SPECIFICITY[quantity])
    if kinds:
        sentences.append("A group’s pooled index was computed from its means, with an interval after Fieller.")
    summaries = [summary for finding in sample.findings for summary in finding.groups]
    if any(summary.control for summary in summaries):
        sentences.append("The untrained group’s change was subtracted, on the scale that was tested.")
    if any(summary.modelled for summary in summaries):
        sentences.append(
            "As the length of training varied, the trained task’s accuracies were estimated from all sessions "
            "of everyone recruited, by a mixed model with a level and a gain for each person. Its errors were the "
            "jackknife’s."
        )
    if len(changes) and len(sample.included) > 1:
        sentences.append("Intervals and tests against zero used Student’s t, or between groups Welch’s, two-sided.")
    if headline.primary:
        named = in_words(headline.primary, headline, sample.grouping)
        sentences.append(f"The primary contrast was {named}, at α = {settings.alpha:g}.")
    sentences += [sentence for citation, sentence in _CITED_METHODS.items() if citation in citations]
    return [*sentences, f"The analysis used vplab {versions().get('vplab')}."]


def _add_references(section: Section) -> None:
    if section.citations:
        section.add("heading", "References")
    for entry in sorted(citation.entry for citation in section.citations):
        section.add("text", entry)


def people_methods(sample: Sample, results: Section, flow: Flow, shown_contrast: ShownContrast) -> Section:
    """Return the methods section of one sample. Its section of `results` tells which statistics were used."""
    section = Section(
        key=f"{sample.key}-methods",
        title=f"{title(sample)}: methods",
        label=results.label,
        settings=results.settings,
    )
    if sample.included.empty:
        return section
    section.citations |= results.citations
    setups = sorted(sample.setups, key=lambda setup: sample.grouping.place(str(setup.group)))
    section.add("heading", "Participants and procedure")
    if setups:
        origin = f"The design followed {Citation.MANENTI}." if Citation.MANENTI in results.citations else ""
        section.paragraph(origin, _participants(sample, flow))
        section.paragraph(*apparatus_sentences(setups))
        browsers = (sitting.browser for setup in setups for sitting in setup.sittings)
        if any(browser and browser.distance_by == "blind spot" for browser in browsers):
            section.citations.add(Citation.LI)
        for text in task_paragraphs(sample, setups, shown_contrast):
            section.paragraph(text)
        section.paragraph(course_paragraph(sample, setups))
        if any(isinstance(task.procedure, QuestPlus) for task in sample.tasks.values()):
            section.citations.add(Citation.WATSON)
    else:
        section.paragraph(_participants(sample, flow))
        section.add("missing", "The procedure is not stored with these data. Describe it yourself.")
    section.add("heading", "Analysis")
    section.paragraph(*_scoring(section, sample))
    section.paragraph(*_statistics(sample, results.citations, results.settings))
    if sample.source not in LABELS:
        section.add("text", "vplab does not know your ethics approval, or how people were recruited. Add those.")
    _add_references(section)
    return section


def _varied(field: str, values: Iterable[Setting]) -> str:
    shown = [f"{value:g}{unit_of(field)}" if isinstance(value, int | float) else str(value) for value in values]
    return f"{noun_of(field)} {series(shown, 'or')}"


def _network_training(name: str, trained: Task) -> str:
    low, high = trained.procedure.extremes
    count = len(trained.procedure.counts())
    offsets = f"±{low:g}°" if low == high else f"{count} offsets a side, from {low:g}° to {high:g}°"
    varied = series(_varied(field, values) for field, values in trained.vary.items())
    return f"Group {name} trained at {offsets}" + (f", with {varied}." if varied else ".")


def _two_stream_paragraph(variant: Variant) -> str:
    settings, grouping = variant.settings, variant.grouping
    weights = "random weights" if settings["weights"] == "random" else f"pretrained weights {settings['weights']}"
    frozen = settings["frozen_layers"]
    frozen = series(f"layer {number}" for number in frozen) if isinstance(frozen, list) else f"{frozen} layers"
    gain = settings.get("target_gain")
    return joined(
        f"After {Citation.MANENTI}, two streams shared the convolutional layers of {settings['backbone']} ({weights}, "
        f"{frozen} frozen) and one linear unit that started at zero. They were trained for {settings['steps']} steps "
        f"by stochastic gradient descent (rate {settings['learning_rate']:g}, momentum {settings['momentum']:g}, "
        f"weight decay {settings['weight_decay']:g}) on the "
        f"cross-entropy{' of a softmax' if settings['second_softmax'] else ''}. "
        f"Images had {settings['canvas_px']} px at {settings['pixels_per_degree']:g} px per degree, with ImageNet’s "
        f"normalisation applied to values from 0 to {settings['input_range']}.",
        f"The contrast of all images but the reference was multiplied by {gain:g}." if gain else "",
        f"Each accuracy rests on at least {settings['evaluation_images']} fresh images.",
        *(_network_training(name, grouping.courses[name].tasks[0]) for name in grouping.names),
        "Networks were compared by t-tests, Type III ANOVA and Pearson correlations "
        f"(torch {variant.results[0].versions.get('torch')}).",
    )


def _invariance_paragraph(results: Sequence[runs.RunResult]) -> str:
    settings = results[0].settings["invariance"]
    networks = ", ".join(sorted({result.labels["network"] for result in results} - {"pixels"}))
    converged = [result.details["converged"] for result in results if "steps" in result.details]
    return (
        f"After {Citation.BISCIONE}, networks ({networks}) were trained from scratch "
        f"on {settings['image_px']} px views by "
        f"Adam (rate {settings['learning_rate']:g}, batch {settings['batch_size']}), until the loss’s moving average "
        f"had not fallen by {settings['min_fall']:g} in {settings['patience']} steps ({sum(converged)} of "
        f"{len(converged)} runs) or else for {settings['max_steps']} steps. Representations were taken from "
        f"{settings['layer'] or 'the last linear layer'}. Each accuracy rests on {settings['trials']} trials, with "
        f"tied choices sharing the credit, and each curve on up to {settings['curve_objects']} objects."
    )


def network_methods(variants: Sequence[Variant], cnns: dict[str, list[runs.RunResult]]) -> Section:
    """Return the methods section of the two-stream network and of the CNN invariance study."""
    section = Section("methods", "Networks: methods")
    for variant in variants:
        section.add("heading", capital(variant.title))
        section.paragraph(_two_stream_paragraph(variant))
        section.citations.add(Citation.MANENTI)
    for name, results in cnns.items():
        section.add("heading", name)
        section.paragraph(_invariance_paragraph(results))
        section.citations.add(Citation.BISCIONE)
    _add_references(section)
    return section

"""Methods paragraphs, written from the settings stored with the data and not from today's study.toml."""

from collections.abc import Sequence
from typing import Any

from vplab_core import runs
from vplab_core.provenance import fingerprint, versions

from vplab_analysis.permutation import EXACT_UP_TO, RESAMPLES
from vplab_analysis.report.courses import describe_courses
from vplab_analysis.report.human import TITLES, Sample
from vplab_analysis.report.networks import Variant
from vplab_analysis.report.page import Section

Stored = dict[str, Any]
_UNITS = {"cpd": " cpd", "deg": "°", "": ""}


def _features(features: Stored) -> str:
    phrases = []
    for name, values in features.items():
        noun, _, unit = name.rpartition("_") if "_" in name else (name, "", "")
        shown = ", ".join(v if v == "random" else f"{v:g}" for v in (values if isinstance(values, list) else [values]))
        phrases.append(f"{noun.replace('_', ' ')} {shown}{'' if shown == 'random' else _UNITS[unit]}")
    return " and ".join(phrases) or "the base condition"


def _group(group: Stored) -> str:
    offsets = group["offsets_deg"]
    return (
        f"Group {group['name']} trained at {len(offsets)} offsets a side from {min(offsets):g}° to {max(offsets):g}°, "
        "with "
        f"{_features(group['vary'])}"
    )


def _protocol(protocol: Stored, groups: Sequence[Stored]) -> str:
    design, schedule, trial, course = (protocol[name] for name in ("design", "schedule", "trial", "course"))
    base = design["stimulus"]
    if course["use_criterion"]:
        days = (
            f"{course['min_sessions']} to {course['max_sessions']} sessions, until LI reached {course['min_li']:g} "
            "and accuracy was stable"
        )
    else:
        days = f"{course['max_sessions']} session(s)"
    return (
        f"Participants judged whether a {design['carrier']} Gabor ({base['size_deg']:g}°, {base['frequency_cpd']:g} "
        f"cpd, contrast {base['contrast']:g}, at {base['eccentricity_deg']:g}° eccentricity) was tilted clockwise or "
        f"counterclockwise from a reference of {design['reference_frequency_cpd']:g} cpd, shown "
        f"{'on every trial' if trial['reference_every_trial'] else 'twice a block'}. The Gabor appeared for "
        f"{trial['stimulus_s'] * 1000:g} ms. After {trial['delay_s'][0]:g} to {trial['delay_s'][1]:g} s they had "
        f"{trial['response_s']:g} s to look at a red or a green target at {trial['target_eccentricity_deg']:g}°, and "
        f"a tone gave feedback. Trials on which gaze left a window {trial['fixation_window_deg']:g}° wide were "
        f"repeated later in the block. A session had {schedule['repeats']} trials at each offset, in "
        f"{schedule['blocks']} blocks. {'. '.join(map(_group, groups))}. Training lasted {days}."
        + "".join(f" The {test['name']} test used {_features(test['change'])}." for test in design["tests"])
    )


def _people(section: Section, sample: Sample) -> None:
    section.add("heading", TITLES[sample.source])
    short = [(setup.participant, setup.plan.short.plain()) for setup in sample.setups if setup.plan.short]
    long = [setup for setup in sample.setups if not setup.plan.short]
    if not sample.setups:
        section.add("missing", "The procedure is not stored with these data. Describe it yourself.")
    _protocols(section, short)
    if long:
        describe_courses(section, long)
    sittings = [sitting for setup in sample.setups for sitting in setup.sittings if sample.source == "booth"]
    for text in dict.fromkeys(_rig(s.rig, tracked=s.gaze == "eyelink") for s in sittings if s.rig):
        section.add("text", text)


def _protocols(section: Section, protocols: Sequence[tuple[str, Stored]]) -> None:
    """Describe the short form, given each person's ID and settings."""
    alike: dict[str, dict[str, Stored]] = {}
    for label, protocol in protocols:
        but_for_group = protocol | {"design": protocol["design"] | {"groups": []}}
        alike.setdefault(fingerprint(but_for_group), {})[label] = protocol
    defined = {fingerprint(g): g["name"] for _, protocol in protocols for g in protocol["design"]["groups"]}
    if len(alike) > 1 or len(defined) > len(set(defined.values())):
        section.add(
            "caution",
            "These people did not all have the same settings, and are analysed together. Check that this is what you "
            "want.",
        )
    for own in alike.values():
        groups = {fingerprint(g): g for protocol in own.values() for g in protocol["design"]["groups"]}
        text = _protocol(next(iter(own.values())), sorted(groups.values(), key=lambda group: group["name"]))
        section.add("text", f"{text} This holds for {', '.join(sorted(own))}." if len(alike) > 1 else text)


def _rig(rig: Stored, *, tracked: bool) -> str:
    screen = rig["screen"]
    light = (
        f"a background of {rig['luminance']['background']:g} cd/m²"
        if rig["luminance"]["grey"]
        else "uncalibrated luminances"
    )
    tracker = f" An EyeLink sampled gaze at {rig['tracker']['rate_hz']} Hz." if tracked else ""
    return (
        f"The screen ({screen['width_px']} × {screen['height_px']} px, {screen['refresh_hz']:g} Hz) stood at "
        f"{screen['distance_cm']:g} cm, with {light}.{tracker}"
    )


def _network(variant: Variant) -> str:
    s, weights = variant.settings, variant.settings["weights"]
    return (
        f"Two streams shared the convolutional layers of {s['backbone']} "
        f"({'random weights' if weights == 'random' else f'pretrained weights {weights}'}, {s['frozen_layers']} "
        f"layers frozen) and one linear unit that started at zero. They were trained for {s['steps']} steps by "
        f"stochastic gradient descent (rate {s['learning_rate']:g}, momentum {s['momentum']:g}, weight decay "
        f"{s['weight_decay']:g}) on the cross-entropy{' of a softmax' * s['second_softmax']}. Images had "
        f"{s['canvas_px']} px at {s['pixels_per_degree']:g} px per degree, with ImageNet’s normalisation applied to "
        f"values from 0 to {s['input_range']}. Each accuracy rests on at least {s['evaluation_images']} fresh images. "
        f"{'. '.join(_group(group.plain()) for group in variant.grouping.design.groups)}. Networks were compared by "
        f"t-tests, Type III ANOVA and Pearson correlations (torch {variant.results[0].versions.get('torch')})."
    )


def _cnns(results: Sequence[runs.Result]) -> str:
    s, trained = results[0].settings["invariance"], [r.details for r in results if "steps" in r.details]
    networks = ", ".join(sorted({result.labels["network"] for result in results} - {"pixels"}))
    return (
        f"Networks ({networks}) were trained from scratch on {s['image_px']} px views by Adam (rate "
        f"{s['learning_rate']:g}, batch {s['batch_size']}), until the loss’s moving average had not fallen by "
        f"{s['min_fall']:g} in {s['patience']} steps ({sum(d['converged'] for d in trained)} of {len(trained)} runs) "
        f"or else for {s['max_steps']} steps. Representations were taken from "
        f"{s['layer'] or 'the last linear layer'}. Each accuracy rests on {s['trials']} trials, with tied choices "
        f"sharing the credit, and each curve on up to {s['curve_objects']} objects."
    )


def methods_section(
    samples: Sequence[Sample], variants: Sequence[Variant], cnns: dict[str, list[runs.Result]], outlier_threshold: float
) -> Section:
    """Return the section."""
    section = Section("methods", "Methods")
    for sample in samples:
        _people(section, sample)
    if any(sample.has_long_form for sample in samples):
        section.add(
            "text",
            "A staircase's threshold was the geometric mean of its reversals after those discarded, and a QUEST+ "
            "track's that of its posterior. A session's was the geometric mean of its tracks'. With constant stimuli "
            f"the measure was accuracy, less the trials whose reaction time lay more than {outlier_threshold:g} Sn "
            f"from a person's others (vplab {versions().get('vplab')}).",
        )
    if any(sample.has_paper_indices for sample in samples):
        section.add(
            "text",
            f"Trials whose reaction time lay more than {outlier_threshold:g} Sn from a person’s others were dropped. "
            "Accuracy was the share of right answers at non-zero offsets. LI was (last trained − first) / first, and "
            "SI was (last trained − transfer) / (last trained − first). Permutation tests were exact up to "
            f"{EXACT_UP_TO} values, and used {RESAMPLES:,} random arrangements beyond. ANOVAs used aligned ranks and "
            f"Type III sums of squares (vplab {versions().get('vplab')}).",
        )
    texts = {variant.name: _network(variant) for variant in variants} | {name: _cnns(own) for name, own in cnns.items()}
    for name, text in texts.items():
        section.add("heading", name)
        section.add("text", text)
    return section

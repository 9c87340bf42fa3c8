"""The checks of a task that writes its own scenes. Anything that depends on the screen is checked with the screen."""

import itertools
from collections.abc import Iterator

from vplab_core import limits
from vplab_core.errors import UserError, listed, suggest
from vplab_core.settings import toml_value, validate
from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import TURNS_DEG
from vplab_stimuli.units import unit_of

from vplab_course.script import SAME, SCENE_FIELDS, FieldPath, SceneEntry
from vplab_course.scripted import ResolvedTrial, ScriptedTask, answer_scene
from vplab_course.task import DIGITS, LONGEST_S
from vplab_course.trial import FEEDBACK, INTERVAL
from vplab_course.trial_settings import check_false_feedback

_TAKEN_BY_COLUMNS = ("response", "arrival")


def _check_scenes(task: ScriptedTask) -> None:
    taken = [FEEDBACK, INTERVAL, *map(answer_scene, task.questions)]
    earlier: list[str] = []
    for scene in task.scenes:
        if scene.name in (*earlier, *taken):
            why = "another scene has" if scene.name in earlier else "vplab gives to a scene of its own"
            raise UserError(f"scenes has the name '{scene.name}', which {why}. Rename it.")
        if scene.since and scene.since not in earlier:
            raise UserError(
                f"scene '{scene.name}': since = '{scene.since}' is no earlier scene. {suggest(scene.since, earlier)}"
            )
        earlier.append(scene.name)
    if not task.trial.tracked:
        return
    held = [list(scenes) for fixate, scenes in itertools.groupby(task.scenes, lambda scene: scene.fixate) if fixate]
    if len(held) != 1 or held[0][0].show or (task.trial.answer == "gaze" and not task.scenes[-1].fixate):
        raise UserError(
            "With tracked fixation, the scenes with fixate = true must follow each other, up to any answer by gaze, "
            "and the first must show no stimulus, for the gaze finds the point in it. Add one, or change fixate."
        )


def _check_question(task: ScriptedTask, name: str) -> None:
    entry = task.questions[name]
    (task_question,) = (each for each in task.task_questions if each.question.name == name)
    question = task_question.question
    scenes = [scene.name for scene in task.scenes]
    if name in _TAKEN_BY_COLUMNS:
        raise UserError(f"the tables have a column {name}_time already. Rename it.")
    if entry.opens and entry.opens not in scenes:
        raise UserError(f"opens = '{entry.opens}' is no scene. {suggest(entry.opens, scenes)}")
    if question.device != "keys" and (entry.opens or entry.keys):
        raise UserError(f"keys and opens are for answers by key, and this is by {question.device}. Remove them.")
    if question.device == "keys" and len(question.keys) < len(question.choices):
        raise UserError('there are more choices than digits. Give keys, or set answer = "click".')
    if entry.click_on and question.device != "click":
        raise UserError('click_on needs answer = "click". Add that, or remove it.')
    if entry.click_on == "pictures" and not task.pictured(name):
        raise UserError('pictures need choices that change one stimulus, and not its place. Set click_on = "labels".')
    try:
        check_false_feedback(task_question.feedback, task_question.feedback_valid if entry.set else 1)
    except ValueError as error:
        raise UserError(f"{error}.") from None


def _check_questions(task: ScriptedTask) -> None:
    main = [each.question.name for each in task.task_questions if each.role == "main"]
    if not main:
        raise UserError("no question is scored. Give one a set, with a value for each choice, and no check.")
    if len(main) > 1:
        raise UserError(f"the questions {listed(main)} are all scored. Mark all but one with check = true.")
    first, *others = task.questions.values()
    if task.trial.answer == "gaze" and (others or len(first.choices) != 2 or first.answer or first.response_s):
        raise UserError(
            'trial.answer = "gaze" is for one question with two choices, and no answer or response_s of its own. '
            'Otherwise answer by key, with trial.fixation = "tracked".'
        )
    for name in task.questions:
        try:
            _check_question(task, name)
        except UserError as error:
            raise UserError(f"questions.{name}: {error}") from None
    if 0.0 in task.procedure.counts():
        raise UserError("zero_trials is for a task with judge. Remove it; a trial with no signal is a choice.")


def _check_path(task: ScriptedTask, table: str, target: FieldPath) -> None:
    scenes = [scene.name for scene in task.scenes]
    if target.of_scene:
        return
    if target.name not in (*task.stimuli, *scenes):
        hint = suggest(target.name, dict.fromkeys([*task.stimuli, *scenes]))
        raise UserError(f"{table}.{target}: there is no stimulus or scene '{target.name}'. {hint} Write NAME.FIELD.")
    stimulus = task.stimuli.get(target.name)
    fields = [*(stimulus.fields() if stimulus else ()), *(SCENE_FIELDS if target.name in scenes else ())]
    if target.field not in fields:
        hint = suggest(target.field, fields)
        if isinstance(stimulus, OwnStimulus):
            hint = f"Give it a value in stimuli.{target.name}, even if the class has a default."
        owner = f"a {stimulus.kind} stimulus" if stimulus else "a scene"
        raise UserError(f"{table}.{target}: {owner} has no field '{target.field}' that can be set. {hint}")
    if target.field == "kind":
        raise UserError(f"{table}.{target}: a kind cannot change. Name two stimuli, and set a scene's show.")


def _check_changes(task: ScriptedTask) -> None:
    for table, path, _ in task.written():
        _check_path(task, table, task.targets[path])
    set_in: dict[str, str] = {}
    numbers = {target for target, own in task.own_values.items() if type(own) in (int, float)}
    for table, path, values in task.written():
        target = task.targets[path]
        builds_on = [value for value in values if value in ("+level", "-level", SAME)]
        if path in set_in and (not builds_on or set_in[path].startswith("questions")):
            raise UserError(f"{table}.{path} undoes {set_in[path]}.{path}. Remove one of them.")
        if set(builds_on) - {SAME} and target not in numbers:
            raise UserError(f"{table}.{path} adds the level to a field that holds no number. Give it one.")
        if all(value == "level" or type(value) in (int, float) for value in values):
            numbers.add(target)
        set_in[path] = table
    if not task.level_uses:
        raise UserError('nothing takes the level. Write "level", "+level" or "-level" for a field, as in set.')
    if len({unit_of(target.last) for target, _ in task.level_uses}) > 1:
        fields = listed(dict.fromkeys(target for target, _ in task.level_uses))
        raise UserError(f"the level goes to {fields}, which differ in their unit. Give it to fields of one unit.")
    limits.check_count("vary and choices, combinations", task.kinds_of_trial, limits.TRIAL_KINDS, "Use fewer values.")


def _check_values(task: ScriptedTask, resolved: ResolvedTrial, seen: set[str]) -> None:
    """Refuse invalid values in one trial. Stimuli and scenes in `seen` are skipped, and valid ones are added to it."""
    for name, stimulus in resolved.stimuli.items():
        if (key := f"{name} {stimulus.values()}") not in seen:
            validate(type(stimulus), stimulus.values(), "", table=name)
            seen.add(key)
    for scene in resolved.scenes:
        if scene.duration_s is None:
            raise UserError(f"scene '{scene.name}' has no duration_s. Give it one, there or in set.")
        if (key := repr(vars(scene))) not in seen:
            validate(SceneEntry, vars(scene), "", table=scene.name)
            seen.add(key)
        for name in scene.show:
            if name not in task.stimuli:
                hint = suggest(name, task.stimuli)
                raise UserError(f"scene '{scene.name}' shows '{name}', and there is no such stimulus. {hint}")
            if scene.show.count(name) > 1:
                raise UserError(f"scene '{scene.name}' shows '{name}' twice. Give it once.")


def _check_trials(task: ScriptedTask, levels: list[float]) -> None:
    seen: set[str] = set()
    shown = set()
    for trial_values in task.every_kind_of_trial(levels):
        resolved = task.resolved(trial_values)
        try:
            _check_values(task, resolved, seen)
        except UserError as error:
            changes = listed(
                f"{target} = {toml_value(value)}" for target, value in resolved.changed.items() if value is not None
            )
            raise UserError(f"{error} That is on a trial with {changes}.") from None
        shown |= {name for scene in resolved.scenes for name in scene.show}
        for target, _ in task.level_uses:
            if target.last == "contrast" and not resolved.stimuli[target.name].dither:
                raise UserError(f"With dither = false, {target} cannot be shown as asked. Set dither = true.")
    if unseen := [name for name in task.stimuli if name not in shown]:
        raise UserError(f"no scene shows stimuli.{unseen[0]}. Add it to a scene's show, or remove it.")


def _level_ranges(task: ScriptedTask, target: FieldPath, word: str) -> Iterator[tuple[float, float]]:
    """Yield the lowest and the highest level that one field has room for, in each kind of trial."""
    words = {other for each, other in task.level_uses if each == target}
    if target.last in TURNS_DEG:  # one that turns only one way can go twice as far before it looks less different
        yield 0, TURNS_DEG[target.last] * (1 if words >= {"+level", "-level"} else 2)
        return
    low, high = (0, LONGEST_S) if target.of_scene else task.stimuli[target.name].span(target.field)
    if word == "level":
        yield max(low, 0), high
        return
    for trial_values in task.every_kind_of_trial([0]):
        own = task.resolved(trial_values).changed[target]
        if type(own) not in (int, float):
            raise UserError(f"{target} takes the level, and is also {toml_value(own)}. Give it only numbers.")
        yield 0, round(high - own if word == "+level" else own - low, DIGITS)


def _check_looks(task: ScriptedTask) -> None:
    """Refuse a question with two choices that look the same."""
    for task_question, variant in itertools.product((task.main, *task.checks), range(task.variant_count)):
        question = task_question.question
        looks: dict[str, str] = {}
        for choice, label in enumerate(question.choices):
            look = repr(task.resolved(task.example(question.name, choice, task.easy_level, variant)).look())
            if looks.setdefault(look, label) != label:
                raise UserError(
                    f"questions.{question.name}: the choices '{looks[look]}' and '{label}' look the same. "
                    "Give them different values in its set, for a stimulus that has some contrast."
                )


def checked(task: ScriptedTask) -> ScriptedTask:
    """Refuse a task that cannot work. Otherwise return it, with its procedure kept to levels that can be shown."""
    _check_scenes(task)
    _check_questions(task)
    _check_changes(task)
    ranges = [each for target, word in task.level_uses for each in _level_ranges(task, target, word)]
    lowest, highest = max(low for low, _ in ranges), min(high for _, high in ranges)
    task = task.changed_to(procedure=task.procedure.within(lowest, highest).at_chance(task.chance))
    _check_trials(task, task.extreme_levels)
    _check_looks(task)
    return task

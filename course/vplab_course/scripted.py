"""A task that writes its own trial: named stimuli, scenes that show them, and questions whose choices change them."""

import functools
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from vplab_core.settings import Name
from vplab_stimuli.kinds import AnyStimulus
from vplab_stimuli.noise import Noise
from vplab_stimuli.stimulus import PLACE_FIELDS, Stimulus

from vplab_course.script import LEVEL_WORDS, SAME, SCENE_FIELDS, FieldPath, QuestionEntry, SceneEntry, ScriptSettings
from vplab_course.task import DIGITS, Task, TaskQuestion, TrialValues, in_whole_steps
from vplab_course.trial import Element, Option, Place, Question, Scene, to_frames
from vplab_course.trial_settings import is_key

SOA = "soa_s"
_Names = set[str]  # within ScriptedTask, `set` is the name of a field
_DIGIT_KEYS = "1234567890"
_MOST_EXAMPLE_SCENES = 3


class ResolvedTrial(NamedTuple):
    """The stimuli and the scenes of one trial, with every change made."""

    stimuli: dict[str, Stimulus]
    scenes: list[SceneEntry]
    changed: dict[FieldPath, Any]

    def look(self) -> list[object]:
        """Return something that is equal for two trials that look the same."""
        looks = {name: repr(look) for name, stimulus in self.stimuli.items() if (look := stimulus.look())}
        return [
            (scene.duration_s, scene.fixation, sorted(looks[name] for name in scene.show if name in looks))
            for scene in self.scenes
        ]

    def frames(self, refresh_hz: float) -> dict[str, int]:
        """Return each scene's length in frames. A scene with `since` gets what is left, which may be 0 or less."""
        onsets: dict[str, int] = {}
        lengths = {}
        now = 0
        for scene in self.scenes:
            onsets[scene.name] = now
            end = onsets[scene.since or scene.name] + round((scene.duration_s or 0) * refresh_hz)
            lengths[scene.name] = end - now
            now = max(end, now + 1)
        return lengths


class _SceneRoles(NamedTuple):
    """The scenes that have each role, by name. Roles are the same on all trials, so they never betray the answer."""

    showing: set[str]
    """The scenes that show any stimulus."""
    judged: set[str]
    """The scenes that show a stimulus that the main question is about."""
    exact: set[str]
    without_point: set[str]


def _changed_value(own: Any, value: Any, level: float) -> Any:
    if value == "level":
        return level
    if value in ("+level", "-level"):
        return round(own + (level if value == "+level" else -level), DIGITS)
    return own if value == SAME else value


def answer_scene(question: str) -> str:
    """Name the scene that waits for a question's answer."""
    return f"{question}_question"


class ScriptedTask(Task, ScriptSettings):
    """A task whose choices are changes to its settings. `vary` applies first, then `set`, then each question's."""

    stimuli: dict[Name, AnyStimulus]

    def written(self) -> Iterator[tuple[str, str, list[Any]]]:
        """Yield all that changes a field: its table in study.toml, its NAME.FIELD, and every value that it gives."""
        yield from (("vary", path, list(values)) for path, values in self.vary.items())
        yield from (("set", path, [value]) for path, value in self.set.items())
        for name, question in self.questions.items():
            yield from ((f"questions.{name}.set", path, values) for path, values in question.set.items())

    @functools.cached_property
    def targets(self) -> dict[str, FieldPath]:
        """The field that each NAME.FIELD in the task refers to."""
        scenes = {scene.name for scene in self.scenes}
        parts = {path: path.partition(".") for _, path, _ in self.written()}
        return {
            path: FieldPath(name, field, of_scene=name in scenes and field in SCENE_FIELDS)
            for path, (name, _, field) in parts.items()
        }

    @functools.cached_property
    def own_values(self) -> dict[FieldPath, Any]:
        """The value that each of those fields has before any change."""
        scenes = {scene.name: scene for scene in self.scenes}
        return {
            target: getattr(scenes[target.name], target.field)
            if target.of_scene
            else self.stimuli[target.name].fields()[target.field]
            for target in self.targets.values()
        }

    @functools.cached_property
    def level_uses(self) -> list[tuple[FieldPath, str]]:
        """Each field that takes the level, with how it does so: "level", "+level" or "-level"."""
        uses = ((self.targets[path], value) for _, path, values in self.written() for value in values)
        return list(dict.fromkeys((target, value) for target, value in uses if value in LEVEL_WORDS))

    def resolved(self, trial_values: TrialValues) -> ResolvedTrial:
        """Return one trial's stimuli and scenes, after the changes of its variant, its level and its right answers."""
        changes = [*self.varied(trial_values.variant).items(), *self.set.items()]
        checks = iter(trial_values.checks)
        for question in self.questions.values():
            choice = next(checks, 0) if question.check else trial_values.choice
            changes += [(path, values[choice]) for path, values in question.set.items()]
        changed: dict[FieldPath, Any] = {}
        for path, value in changes:
            target = self.targets[path]
            changed[target] = _changed_value(changed.get(target, self.own_values[target]), value, trial_values.level)
        by_owner: dict[tuple[str, bool], dict[str, Any]] = {}
        for target, value in changed.items():
            by_owner.setdefault((target.name, target.of_scene), {})[target.field] = value
        stimuli = dict(self.stimuli)
        for (name, of_scene), fields in by_owner.items():
            if not of_scene:
                stimuli[name] = stimuli[name].with_fields(fields)
        scenes = [scene.with_fields(by_owner.get((scene.name, True), {})) for scene in self.scenes]
        return ResolvedTrial(stimuli, scenes, changed)

    def _scene_of(self, target: FieldPath) -> SceneEntry:
        return next(scene for scene in self.scenes if scene.name == target.name)

    @property
    def level_field(self) -> str:
        """The first field that takes the level. A duration that counts from an earlier onset is called an SOA."""
        target, _ = self.level_uses[0]
        return SOA if target.of_scene and self._scene_of(target).since else target.last

    @property
    def noise_sd(self) -> float:
        """The largest SD of any stimulus's external noise, or of a noise stimulus shown with a judged one."""
        judged = {target.name for target in self.changed_by(self.main.question.name)}
        beside = {name for scene in self.scenes if judged & set(scene.show) for name in scene.show} - judged
        fields = [FieldPath(name, "noise_sd", of_scene=False) for name in self.stimuli]
        fields += [
            FieldPath(name, "contrast", of_scene=False) for name in beside if isinstance(self.stimuli[name], Noise)
        ]
        if any(field in self.own_values for field in fields):
            return math.nan
        return float(max(self.stimuli[field.name].values()[field.field] for field in fields))

    @property
    def kinds(self) -> str:
        """The kind of each stimulus, in order."""
        return ", ".join(stimulus.kind for stimulus in self.stimuli.values())

    @property
    def judged(self) -> str:
        """The fields that the main question sets."""
        return " and ".join(sorted({target.last for target in self.changed_by(self.main.question.name)}))

    @property
    def difficulty(self) -> tuple[object, ...]:
        """The level's field, the chance level, the noise and what the procedure measures."""
        return self.level_field, self.chance, str(self.noise_sd), self.procedure.basis_of_comparison

    @functools.cached_property
    def absent_shows_level(self) -> bool:
        """Whether two trials without the signal look different at different levels."""
        absent = 1 - (self.main.signal or 0)
        easy, hard = (self.resolved(TrialValues(share * self.easy_level, choice=absent)).look() for share in (1, 0.5))
        return easy != hard

    def changed_by(self, question: str) -> list[FieldPath]:
        """Return the fields in which a question's choices differ."""
        return [self.targets[path] for path in self.questions[question].set]

    def stimuli_of(self, question: str, resolved: ResolvedTrial) -> list[str]:
        """Name the stimuli that a question is about: those that it changes, and those of the scenes that it changes."""
        targets = self.changed_by(question)
        scenes = {target.name for target in targets if target.of_scene}
        shown = (name for scene in resolved.scenes if scene.name in scenes for name in scene.show)
        return list(dict.fromkeys([*(target.name for target in targets if not target.of_scene), *shown]))

    def _keys(self, entry: QuestionEntry) -> tuple[str, ...]:
        if entry.keys:
            return entry.keys
        names = tuple(choice.lower() for choice in entry.choices)
        if all(map(is_key, names)) and "space" not in names:
            return names
        return self.trial.keys if len(names) == 2 else tuple(_DIGIT_KEYS[: len(names)])

    @functools.cached_property
    def task_questions(self) -> tuple[TaskQuestion, ...]:
        """The questions of study.toml, with the defaults of [trial] filled in."""
        trial = self.trial
        task_questions = []
        for name, entry in self.questions.items():
            device = entry.answer or trial.answer
            opens = entry.opens or answer_scene(name)
            question = Question(
                name=name,
                choices=entry.choices,
                device=device,
                keys=self._keys(entry) if device == "keys" else (),
                opens=opens,
                timed_from=opens,
                response_s=entry.response_s or trial.response_s,
            )
            role: Literal["main", "check", "rating"] = "check" if entry.check else "main"
            task_questions.append(
                TaskQuestion(
                    question,
                    role=role if entry.set else "rating",
                    feedback=entry.feedback or trial.feedback,
                    feedback_valid=trial.feedback_valid if entry.feedback_valid is None else entry.feedback_valid,
                    signal=entry.choices.index(entry.signal) if entry.signal else None,
                )
            )
        return tuple(task_questions)

    def shown(self, level: float, refresh_hz: float, variant: int = 0) -> float:
        """Return the nearest level that can be shown. A duration leaves its scene at least one frame."""
        if not any(target.of_scene for target, _ in self.level_uses):
            return in_whole_steps(level, self._smallest_step)
        frames = to_frames(level, refresh_hz)
        lengths = self.resolved(TrialValues(frames / refresh_hz, variant=variant)).frames(refresh_hz)
        growing = (lengths[target.name] for target, word in self.level_uses if target.of_scene and word != "-level")
        return (frames + max(1 - min(growing, default=1), 0)) / refresh_hz

    @functools.cached_property
    def _smallest_step(self) -> float:
        return max(self.stimuli[target.name].smallest_step(target.field) for target, _ in self.level_uses)

    def _between(self, names: Iterable[str]) -> _Names:
        """Return the names of all scenes from the first to the last of the named ones."""
        order = [scene.name for scene in self.scenes]
        indices = [order.index(name) for name in names]
        return set(order[min(indices) : max(indices) + 1]) if indices else set()

    @functools.cached_property
    def _roles(self) -> _SceneRoles:
        showing, judged, covering = set(), set(), set()
        covers = {}
        for trial_values in self.every_kind_of_trial(self.extreme_levels):
            resolved = self.resolved(trial_values)
            about = self.stimuli_of(self.main.question.name, resolved)
            for scene in resolved.scenes:
                for name in scene.show:
                    stimulus = resolved.stimuli[name]
                    if (key := (name, repr(stimulus.values()))) not in covers:
                        covers[key] = self.covers_fixation(stimulus)
                    showing.add(scene.name)
                    judged |= {scene.name} if name in about else set()
                    covering |= {scene.name} if covers[key] else set()
        timed = {target.name for target, _ in self.level_uses if target.of_scene}
        return _SceneRoles(showing, judged, exact=self._between(showing) | timed, without_point=self._between(covering))

    def example(self, question: str, choice: int, level: float, variant: int = 0) -> TrialValues:
        """Return a trial in which one question has this right answer, and every other question its first choice."""
        if question == self.main.question.name:
            return TrialValues(level, choice=choice, variant=variant)
        return TrialValues(
            level, checks=[choice * (check.question.name == question) for check in self.checks], variant=variant
        )

    def example_scenes(self, question: str, refresh_hz: float) -> list[list[Scene]]:
        """Return, for each choice, the last few scenes of an easy trial, up to those that the question is about."""
        level = self.shown(self.easy_level, refresh_hz)
        examples = [self.example(question, choice, level) for choice in range(len(self.questions[question].choices))]
        about = {name for example in examples for name in self.stimuli_of(question, self.resolved(example))}
        trials = [self.scenes_of(example._replace(refresh_hz=refresh_hz)) for example in examples]
        showing = [index for index, scene in enumerate(self.scenes) if scene.name in self._roles.showing]
        about_question = [
            index for index in showing if any(each.name in about for own in trials for each in own[index].elements)
        ]
        indices = [index for index in showing if index <= max(about_question, default=index)][-_MOST_EXAMPLE_SCENES:]
        return [[scenes[index] for index in indices] for scenes in trials]

    def pictured(self, question: str) -> str | None:
        """Name the stimulus whose appearance alone tells a question's choices apart, if there is exactly one."""
        targets = self.changed_by(question)
        is_own_look = not any(target.of_scene or target.field in PLACE_FIELDS for target in targets)
        return targets[0].name if is_own_look and len({target.name for target in targets}) == 1 else None

    def offers_pictures(self, question: Question) -> bool:
        """Tell whether a question is answered by a click on a picture of the choice."""
        entry = self.questions[question.name]
        usual = "labels" if entry.signal else "pictures"
        return (
            question.device == "click"
            and (entry.click_on or usual) == "pictures"
            and bool(self.pictured(question.name))
        )

    def _options(self, question: Question) -> tuple[Option, ...]:
        if not self.offers_pictures(question):
            return tuple(map(Option, question.choices))
        name = str(self.pictured(question.name))
        options = []
        for choice, label in enumerate(question.choices):
            stimulus = self.resolved(self.example(question.name, choice, self.easy_level)).stimuli[name]
            plain = stimulus.with_fields(dict.fromkeys([*PLACE_FIELDS, "noise_sd"], 0.0))
            options.append(Option(label, Element(name, plain)))
        return tuple(options)

    @functools.cached_property
    def _answer_scenes(self) -> list[Scene]:
        scenes = []
        for question in self.trial_questions:
            prompt = self.questions[question.name].text
            scene = Scene(answer_scene(question.name), question.response_s, asks=question.name, fixation="dark")
            if question.device == "gaze":
                scene = scene._replace(targets="coloured")
            elif question.device == "click":
                scene = scene._replace(options=self._options(question))
            elif prompt or len(self.questions) > 1:
                prompt = f"{prompt}\n{'     '.join(question.legend)}".strip()
            scenes.append(scene._replace(prompt=prompt))
        return scenes

    def scenes_of(self, trial_values: TrialValues) -> tuple[Scene, ...]:
        """Return the scenes of study.toml in whole frames, followed by one scene for each question."""
        resolved, roles = self.resolved(trial_values), self._roles
        frames = resolved.frames(trial_values.refresh_hz)
        scenes = []
        for entry in resolved.scenes:
            point = entry.fixation or ("none" if entry.name in roles.without_point else "dark")
            scene = Scene(
                name=entry.name,
                duration_s=max(frames[entry.name], 1) / trial_values.refresh_hz,
                elements=tuple(Element(name, resolved.stimuli[name], trial_values.seed) for name in entry.show),
                exact=entry.name in roles.exact if entry.exact is None else entry.exact,
                fixate=entry.fixate,
                is_stimulus=entry.name in roles.judged,
                fixation=None if point == "none" else point,
            )
            scenes.append(scene)
        return (*scenes, *self._answer_scenes)

    def values(self, trial_values: TrialValues) -> dict[str, Any]:
        """Return the value of each field that changes and, if a duration does, the SOA between successive stimuli."""
        resolved = self.resolved(trial_values)
        values = {target.column: resolved.changed[target] for target in self.own_values}
        for table, name, *field in (map(str, earlier.path) for earlier in self.earlier if len(earlier.path) > 2):
            if table == "stimuli":
                target = FieldPath(name, ".".join(field), of_scene=False)
                values.setdefault(target.column, self.stimuli[name].fields().get(target.field))
        if timed := [target for target in self.own_values if target.of_scene and target.field == "duration_s"]:
            frames = {name: max(length, 1) for name, length in resolved.frames(trial_values.refresh_hz).items()}
            values |= {target.column: round(frames[target.name] / trial_values.refresh_hz, 5) for target in timed}
            onsets = zip(frames, itertools.accumulate(frames.values(), initial=0), strict=False)
            showing = {scene.name for scene in self.scenes if scene.show}
            for (_, before), (name, onset) in itertools.pairwise(each for each in onsets if each[0] in showing):
                values[f"{name}_{SOA}"] = round((onset - before) / trial_values.refresh_hz, 5)
        return values

    def timing(self, trial_values: TrialValues) -> dict[str, float]:
        """Return no durations, because those that change are among the task's `values`."""
        return {}

    def variant_order(self, rng: random.Random) -> list[int]:
        """Draw an order for each track, so that no variant is tied to an answer, even in a short track."""
        return rng.sample(range(self.variant_count), self.variant_count)

    def places(self) -> list[Place]:
        """Return the places of the main question's stimuli. One that moves with the level is placed as when easy."""
        places = []
        for trial_values in self.every_kind_of_trial([self.easy_level]):
            easy, hard = (
                self.resolved(trial_values),
                self.resolved(trial_values._replace(level=self.procedure.extremes[0])),
            )
            for name in self.stimuli_of(self.main.question.name, easy):
                ends = easy.stimuli[name], hard.stimuli[name]
                moved_deg = math.dist(*(end.position_deg for end in ends))
                places.append(
                    Place(ends[0].rounded_position_deg, max(end.diameter_deg for end in ends) + 2 * moved_deg)
                )
        return places

    def checked(self) -> "ScriptedTask":
        """Refuse names that name nothing, values that do not fit, and choices that look the same."""
        from vplab_course.script_checks import checked

        return checked(self)

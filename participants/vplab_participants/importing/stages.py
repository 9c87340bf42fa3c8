"""Finding the stage of an imported session, from a cell, a session's label or a file's name."""

import re
from typing import NamedTuple

from vplab_course.design import Design
from vplab_course.stages import TRAINING

from vplab_participants.journals.headers import Place

# Stages of a lower rank are run first. The design's own later tests follow all these, in their order.
_PRETEST_RANK = 0
TRAINING_RANK = 1
_POSTTEST_RANK = 2
_RETENTION_RANK = 3
_OWN_TESTS_RANK = 4
_RANK_OF_WORD = {
    **dict.fromkeys(("pre", "baseline", "before"), _PRETEST_RANK),
    **dict.fromkeys(("post", "after"), _POSTTEST_RANK),
    **dict.fromkeys(("retention", "followup", "retest"), _RETENTION_RANK),
}
STAGE_WORD = rf"({'|'.join(_RANK_OF_WORD)}|follow[ _-]up)(?:[ _-]?(?:test|training))?(?:[ _-]?([0-9]{{1,2}}))?"
"""Matches `pre` or `post-test 2`. Its groups are the word and the number."""


class ImportedStage(NamedTuple):
    """A stage that imported sessions can have."""

    name: str
    place: Place
    task: str
    """The task that is assumed for rows that name none."""
    rank: int
    """Stages of a lower rank are run first."""


class Stages:
    """Recognises the stages of a design by name, and also "training" and the usual words for tests, such as "pre"."""

    def __init__(self, design: Design) -> None:
        courses = [example.course for example in design.examples]
        trained = {name for course in courses for name in course.trained}
        self._task = trained.pop() if len(trained) == 1 else TRAINING
        self.known = {TRAINING: ImportedStage(TRAINING, "training", self._task, rank=TRAINING_RANK)}
        stages = courses[0].stages
        for index, stage in enumerate(stages):
            tasks = {name for course in courses for name in course.stages[index].tasks}
            task = tasks.pop() if len(tasks) == 1 else self._task
            if stage.trains:
                found = ImportedStage(stage.name, "training", task, rank=TRAINING_RANK)
            elif any(earlier.trains for earlier in stages[:index]):
                found = ImportedStage(stage.name, "test", task, rank=_OWN_TESTS_RANK + index)
            else:
                found = ImportedStage(stage.name, "pretest", task, rank=_PRETEST_RANK)
            self.known[stage.name.casefold()] = found

    def by_word(self, label: str) -> ImportedStage | None:
        """Return the test that a label such as `pre` or `Post-test 2` stands for."""
        if not (match := re.fullmatch(STAGE_WORD, label.casefold())):
            return None
        word = re.sub(r"[ _-]", "", match[1])
        name = word + (match[2] or "")
        if name in self.known:
            return self.known[name]
        rank = _RANK_OF_WORD[word]
        place: Place = "pretest" if rank == _PRETEST_RANK else "test"
        return ImportedStage(name, place, task=self._task, rank=rank)

    def by_name(self, label: str) -> ImportedStage | None:
        """Return the stage that a cell of a column of stages names."""
        name = label.casefold()
        return self.known.get(TRAINING if name == "train" else name) or self.by_word(name)

    def by_file(self, stem: str) -> ImportedStage:
        """Return the test that a file's name mentions. If it mentions none or several, return the training."""
        words = re.finditer(rf"(?<![a-z]){STAGE_WORD}(?![a-z0-9])", stem.casefold())
        tests = {test for word in words if (test := self.by_word(word[0]))}
        return tests.pop() if len(tests) == 1 else self.known[TRAINING]

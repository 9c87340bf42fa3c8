"""What a test of the headline is called, in the report and in the power analysis."""

from vplab_analysis.findings import Finding
from vplab_analysis.headline import Headline, PlannedContrast
from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.summaries import Quantity, Summary

_QUANTITY_NAMES = {**INDEX_NAMES, Quantity.LOSS: "loss from the trained task"}


def task_name(finding: Finding, headline: Headline, grouping: Grouping) -> str:
    """Name a task, and add the stage if its main stage differs between those who train on it and the others."""
    stages = {other.stage for other in headline.main if other.task == finding.task}
    title = grouping.design.title_of(finding.task)
    return title if len(stages) == 1 else f"{title} ({finding.stage})"


def _tasks_and_quantity(contrast: PlannedContrast, headline: Headline, grouping: Grouping) -> tuple[str, str]:
    """Return the names of a test's tasks, and the words for the quantity that is tested."""
    findings = [headline.finding_of(contrast)]
    what = _QUANTITY_NAMES.get(contrast.quantity, contrast.quantity.value)
    if contrast.group and len(findings[0].groups) > 1:
        what += grouping.within(contrast.group)
    if contrast.term:
        what += f" by {contrast.term.replace(':', ' × ')}"
    is_trained_in_some = any(each.task == contrast.task and each.trained for each in headline.main)
    if contrast.quantity is Quantity.IMPROVEMENT and is_trained_in_some and not contrast.trained:
        what += " without training on it"
    for learning in (each for each in headline.learnings if each.contrast == contrast):
        findings = learning.findings
    return " and ".join(sorted(task_name(each, headline, grouping) for each in findings)), what


def _tested_groups(contrast: PlannedContrast, headline: Headline) -> list[Summary]:
    return [each for each in headline.finding_of(contrast).groups if contrast.group in ("", each.group)]


def name_of(contrast: PlannedContrast, headline: Headline, grouping: Grouping) -> str:
    """Name a test in a table."""
    return ": ".join(_tasks_and_quantity(contrast, headline, grouping))


def in_words(contrast: PlannedContrast, headline: Headline, grouping: Grouping) -> str:
    """Name a test in a sentence, as "the improvement on the task “tilt”"."""
    tasks, what = _tasks_and_quantity(contrast, headline, grouping)
    if contrast.term:
        what, _, factor = what.partition(" by ")
        return f"the effect of {factor} on the {what} in the task “{tasks}”"
    groups = _tested_groups(contrast, headline)
    net = ", net of the untrained controls" if all(each.control for each in groups) else ""
    mean = "groups’ mean " if len(groups) > 1 else ""
    where = "against" if contrast.quantity is Quantity.SPECIFICITY else "on"
    return f"the {mean}{what} {where} the task “{tasks}”{net}"


def method_of(contrast: PlannedContrast, headline: Headline) -> str:
    """Name the statistical test."""
    if contrast.term:
        return "Welch’s ANOVA"
    groups = _tested_groups(contrast, headline)
    return f"a two-sided {'Welch’s ' if len(groups) > 1 or groups[0].control else ''}t-test"

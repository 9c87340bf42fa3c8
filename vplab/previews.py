"""Wiring for `preview`."""

from pathlib import Path

import pandas as pd
from vplab_analysis.report import plots
from vplab_core.errors import UserError
from vplab_core.storage.files import replacing
from vplab_course.design import REFERENCE
from vplab_experiment.preview import session_table, strips
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.trying import check_own_code, check_pictures

from vplab.workspace import Workspace


def preview(space: Workspace, output: Path) -> pd.DataFrame:
    """Save the strips, and return the table of sessions."""
    if output.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"{output} must end in .png, .pdf or .svg.")
    examples, rig, needs = space.settings.examples, space.rig, space.needs
    for group, row, _ in examples:  # an unknown "$name" shows here, and not with a volunteer waiting
        space.settings.instructions.with_values({REFERENCE: 0, **space.settings.group(group).values, **row})
    palette = Palette(rig.luminance)
    space.check_layout()
    with space.importing(needs.tasks), plots.styled(), replacing(output) as scratch:
        check_own_code(needs.tasks, rig.screen)
        check_pictures(needs.tasks, rig)
        strips(examples, rig).savefig(scratch)
    space.say_all([*palette.faults(needs), f"Each task's trial is in {output}."])
    return session_table(examples, space.settings.observer)

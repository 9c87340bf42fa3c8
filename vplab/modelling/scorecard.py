"""The command `vplab scorecard`, which tests a model against classic findings of perceptual learning."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from vplab_analysis.report import plots
from vplab_analysis.report.frames import records
from vplab_analysis.report.phrases import capital, joined
from vplab_analysis.report.topics import models as words
from vplab_analysis.report.topics.scorecard import scorecard_figure
from vplab_analysis.scorecard import YES, ClassicFindings, deciding_rows, scorecard
from vplab_core.errors import UserError
from vplab_core.storage.files import replacing
from vplab_core.storage.tables import write_table
from vplab_model.observers.jobs import plan_batches

from vplab.modelling.observers import launcher_for, named_model
from vplab.settings import read_study
from vplab.workspace import Workspace

_FOLDER = Path(__file__).parents[1] / "scorecard"
# The default number of observers in a group, for a model that plays them in batches and for one that plays them singly.
_OBSERVERS_IN_BATCHES, _OBSERVERS_SINGLY = 256, 4


def play(space: Workspace, observer: str, runs: int | None, options: Mapping[str, Any]) -> pd.DataFrame:
    """Play the runs that are missing, save the table and the figure, and return a row for each contrast."""
    if runs is not None and not 2 <= runs <= 10_000:
        raise UserError(f"--runs is {runs}. An interval needs from 2 to 10,000 observers in a group.")
    findings = ClassicFindings.model_validate(tomllib.loads((_FOLDER / "findings.toml").read_text("utf-8"))).findings
    designs = {finding.design: read_study(_FOLDER / "designs" / f"{finding.design}.toml") for finding in findings}
    named = named_model(space, observer, options)
    count = runs or (_OBSERVERS_IN_BATCHES if named.model.most_together > 1 else _OBSERVERS_SINGLY)
    root = space.folder / "scorecard"
    jobs = plan_batches(root, designs, named=named, count=count, seed=space.settings.models.seed)
    results = list(launcher_for(space, observer, options).launch(jobs).values())
    if len(results) < len(jobs):
        space.say("Run the same command again once all runs are done.")
        return pd.DataFrame()
    source, settings = named.model.source, results[0].settings
    table = scorecard(findings, designs, results, model=source, lapse=space.settings.analysis.lapse)
    shown = deciding_rows(table)["verdict"] == YES
    title = f"{capital(words.kind_of(source, settings))} shows {shown.sum()} of {len(shown)} findings"
    title = joined(title, f"[{words.label_of(source, settings)}], with {count} observers in a group.")
    folder = root / jobs[0].labels["variant"]
    write_table(folder / "scorecard.tsv", list(table.columns), records(table))
    with plots.styled(), replacing(folder / "scorecard.svg") as scratch:
        scorecard_figure(table, title).savefig(scratch)
    table.attrs = {"summary": title, "folder": folder}
    return table

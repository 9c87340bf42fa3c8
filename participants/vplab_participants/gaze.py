"""Reading the gaze samples that were stored for an attempt."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from vplab_core.storage.records import damaged

from vplab_participants.journals.entries import AttemptRow

SAMPLE_FIELDS = (
    "time_s",
    "left_x_deg",
    "left_y_deg",
    "right_x_deg",
    "right_y_deg",
    "left_pupil",
    "right_pupil",
    "tracker_time_ms",
)


def read_samples(session_folder: Path, row: AttemptRow) -> pd.DataFrame:
    """Return the samples of an attempt that has a gaze file."""
    path = session_folder / str(row.gaze_file)
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            return pd.DataFrame({name: file[name] for name in SAMPLE_FIELDS})
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise damaged(path, f"it cannot be read ({type(error).__name__})") from error

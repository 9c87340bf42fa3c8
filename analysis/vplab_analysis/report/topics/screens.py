"""The screens on which people took their online sessions. A change of screen can pass for learning."""

import pandas as pd
from vplab_core.errors import counted, listed

from vplab_analysis.report.page import Section

_MOST_WIDTH_RATIO = 1.15
"""Widths that differ by more than this factor come from two screens, and not from a slip in matching the bank card."""
_HEADINGS = {
    "participant": "participant",
    "session": "session",
    "screen": "screen",
    "screen_width_cm": "width, cm",
    "distance_cm": "distance, cm",
    "dropped_frames": "dropped frames",
}


def _has_changed(sessions: pd.DataFrame) -> bool:
    """Tell whether one person's sessions were taken on more than one screen."""
    modes = {mode for screens in sessions["screen"] for mode in screens.split("; ")}
    widths = sessions["screen_width_cm"]
    return len(modes) > 1 or bool(widths.max() > _MOST_WIDTH_RATIO * widths.min())


def add_screens(section: Section, sessions: pd.DataFrame) -> None:
    """Say who changed screens between these online sessions, and add a table of each session's screen."""
    if sessions.empty:
        return
    changed = [
        str(participant) for participant, rows in sessions.groupby("participant", sort=False) if _has_changed(rows)
    ]
    text = f"{counted(len(sessions), 'session')} ran online, where contrasts are nominal."
    section.add("text", text if changed else f"{text} Nobody changed screens between those.")
    if changed:
        section.add("caution", f"Changed screens at home, which can pass for learning: {listed(changed)}.")
    table = sessions[list(_HEADINGS)].round().assign(changed=sessions["participant"].isin(changed))
    headings = _HEADINGS | {"changed": "changed screens"}
    section.table(table.rename(columns=headings), "The screen of each online session", folded=True)

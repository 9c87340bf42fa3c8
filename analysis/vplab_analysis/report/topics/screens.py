"""The screens of those who sat at home. A change of screen between sessions can pass for learning."""

import pandas as pd
from vplab_core.errors import counted, listed

from vplab_analysis.report.page import Section

_OTHER_WIDTH = 1.15
"""Widths that differ by more than this factor are of two screens, and no slip in matching the card."""
_HEADINGS = {
    "participant": "participant",
    "session": "session",
    "screen": "screen",
    "screen_width_cm": "width, cm",
    "distance_cm": "distance, cm",
    "dropped_frames": "dropped frames",
}


def _has_changed(own: pd.DataFrame) -> bool:
    modes = {mode for screens in own["screen"] for mode in screens.split("; ")}
    widths = own["screen_width_cm"]
    return len(modes) > 1 or bool(widths.max() > _OTHER_WIDTH * widths.min())


def own_screens(section: Section, sessions: pd.DataFrame) -> None:
    """Say who changed screens in these online sessions, and list each session's."""
    if sessions.empty:
        return
    changed = [str(who) for who, own in sessions.groupby("participant", sort=False) if _has_changed(own)]
    text = f"{counted(len(sessions), 'session')} ran online, where contrasts are nominal."
    section.add("text", text if changed else f"{text} Nobody changed screens between those.")
    if changed:
        section.add("caution", f"Changed screens at home, which can pass for learning: {listed(changed)}.")
    table = sessions[list(_HEADINGS)].round().assign(changed=sessions["participant"].isin(changed))
    headings = _HEADINGS | {"changed": "changed screens"}
    section.table(table.rename(columns=headings), "The screen of each online session", folded=True)

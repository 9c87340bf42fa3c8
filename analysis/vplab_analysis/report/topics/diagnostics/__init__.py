"""Diagnostic figures, which show the data behind the measures. Each is a module here, named in `FIGURES`.

The module's function `add(section, sample)` adds its figure to the people's results, or adds nothing if the data do not
allow it.
"""

from importlib import import_module

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.page import Section

FIGURES = ("psychometric", "tracks", "detection", "confusions", "ratings", "response_times", "stimuli")


def add_diagnostics(section: Section, sample: Sample) -> None:
    """Add each diagnostic figure that the data allow."""
    for name in FIGURES:
        import_module(f"{__name__}.{name}").add(section, sample)

"""What lies behind the measures. Each figure is a module here, named in `FIGURES`.

Its function `add(section, sample)` adds the figure to the people's results, or nothing if the data do not allow it.
"""

from importlib import import_module

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.page import Section

FIGURES = ("psychometric", "tracks", "detection", "confusions", "ratings", "response_times", "stimuli")


def add_closer_look(section: Section, sample: Sample) -> None:
    """Add those figures that the data allow."""
    for name in FIGURES:
        import_module(f"{__name__}.{name}").add(section, sample)

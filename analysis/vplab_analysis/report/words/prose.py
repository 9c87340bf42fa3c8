"""Long passages, which are kept as Jinja macros in `report/templates`."""

import re

import jinja2
from vplab_core.errors import counted, listed

from vplab_analysis.report.words.phrases import capital, p_number, percent, series
from vplab_analysis.report.words.references import Work

# The passages are plain text. The page escapes them.
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("vplab_analysis.report"), undefined=jinja2.StrictUndefined)
_TEMPLATES.globals["Work"] = Work
_TEMPLATES.filters.update(
    capital=capital,
    counted=counted,
    g="{:g}".format,
    listed=listed,
    p_number=p_number,
    percent=percent,
    series=series,
    thousands="{:,}".format,
)


def prose(passage: str, /, **values: object) -> str:
    """Fill in a passage, and put it on one line. `cautions.all_cells` is the macro `all_cells` of `cautions.txt`."""
    file, macro = passage.split(".")
    text = getattr(_TEMPLATES.get_template(f"{file}.txt").module, macro)(**values)
    return re.sub(r"\s*\n\s*", " ", text).strip()

"""Settings of the manual. Build it with: sphinx-build --fail-on-warning docs site"""

import importlib.metadata

from pygments.lexers import BashLexer, TextLexer

project = "vplab"
release = importlib.metadata.version("vplab")
extensions = ["myst_parser", "sphinx_copybutton"]
myst_enable_extensions = ["tasklist"]
myst_heading_anchors = 3  # as on GitHub, so that the same links work in both places
smartquotes = False  # it would turn the hyphens of an option into a dash

html_theme = "pydata_sphinx_theme"
html_title = "vplab"
html_static_path = ["style"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {page: [] for page in ("index", "install", "tutorial", "gallery", "results")}
html_theme_options = {"header_links_before_dropdown": 6}


def setup(app):
    """Colour the blocks as what they are. tests/vplab/test_docs.py says why some commands are marked `console`."""
    app.add_lexer("console", BashLexer)
    app.add_lexer("csv", TextLexer)

"""Settings of the site that ``make docs`` builds.

The source folder is the top of the repository, so that a relative link between a page and a
notebook works both in the repository and on the site.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import unnormstat

sys.path.insert(0, str(Path(__file__).parent / "_site"))

project = "unnormstat"
author = copyright = "the unnormstat developers"
release = unnormstat.__version__

extensions = [
    "myst_nb",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
    "sphinxcontrib.katex",
]

root_doc = "docs/index"
include_patterns = [
    "docs/**",
    "vignettes/*.ipynb",
    "data/README.md",
    "CONTRIBUTING.md",
    "CHANGELOG.md",
]
exclude_patterns = [".*", "build", "docs/_site", "**/.ipynb_checkpoints"]
# autosummary would look for a relative path in the source folder, not beside this file.
templates_path = [str(Path(__file__).parent / "_templates")]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes = False

# Every ```python block is run. A page is run again only when its code has changed.
nb_custom_formats = {".md": "markdown_pages.read"}
nb_execution_mode = "cache"
nb_execution_in_temp = True
nb_execution_timeout = 900
nb_execution_show_tb = True
nb_merge_streams = True
# Progress bars and notices of compiling go there. A fit's warnings are also in its summary.
nb_output_stderr = "remove"

# PyTorch is too large to ask of everyone who builds the site. CI has it.
if find_spec("torch") is None:
    exclude_patterns += ["docs/reference/neural.rst", "docs/reference/generated/*.neural.*"]
    suppress_warnings = ["toc.excluded"]
    nb_execution_excludepatterns = ["neural*"]

autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
# The templates of the reference list the members, without those that pandas and statsmodels add.
numpydoc_show_class_members = False

# Browsers typeset MathML themselves, so KaTeX's style sheet and fonts need not be fetched.
katex_options = 'output: "mathml"'
katex_css_path = "site.css"

html_theme = "furo"
html_title = f"unnormstat {release}"
html_static_path = ["_site/static"]
html_extra_path = ["_site/root"]
html_css_files = ["site.css"]
html_copy_source = False

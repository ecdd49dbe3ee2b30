"""Sphinx settings. ``sphinx-build -b doctest`` runs the manual's examples."""

from importlib.metadata import version as installed
from pathlib import Path

project = "supermice"
release = installed(project)
extensions = ["sphinx.ext.autodoc", "sphinx.ext.doctest", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "tables"]
default_role = "literal"
html_show_copyright = False
html_theme_options = {"page_width": "1100px"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
# pytest runs the docstrings' examples.
doctest_test_doctest_blocks = ""
napoleon_use_ivar = True
doctest_global_setup = f"import os; os.chdir({str(Path(__file__).parents[1])!r})"
doctest_global_cleanup = "import matplotlib.pyplot; matplotlib.pyplot.close('all')"

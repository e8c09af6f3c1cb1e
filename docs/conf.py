"""Build the manual with `sphinx-build -W docs docs/_build`."""

import plait

project = "plait"
release = plait.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
html_theme_options = {"description": "NumPy-style code, compiled, differentiated and vectorised"}

autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_typehints = "none"
default_role = "literal"  # Docstrings quote code as Markdown does.
add_module_names = False
toc_object_entries = False
napoleon_use_ivar = True

"""Build the manual with `sphinx-build -W docs docs/_build`."""

import inspect
import re

import plait

project = "plait"
release = plait.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
html_theme_options = {"description": "NumPy-style code, compiled, differentiated and vectorised"}
html_show_copyright = False

autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
default_role = "literal"
add_module_names = False
toc_object_entries = False
napoleon_use_ivar = True

QUOTED_CODE = re.compile(r"(?<!`)(`[^`]+`)(\w?)")


def origin(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def instances(module):
    """Entries for what autodoc leaves out: ufuncs, distributions and constants."""
    for name in getattr(module, "__all__", ()):
        value = getattr(module, name)
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            continue
        if hasattr(value, "__wrapped__"):
            yield from ["", f".. autofunction:: {name}", ""]
        else:
            members = dir(type(value)) if origin(type(value)) == "plait" else []
            methods = [m for m in members if m[0] != "_" and inspect.ismethod(getattr(value, m))]
            yield from ["", f".. py:data:: {name}", "", "   " + ", ".join(methods), ""]


def adapt_docstring(app, what, name, thing, options, lines):
    """Docstrings quote code as Markdown does, where a letter may follow. NumPy's are left out."""
    if origin(thing) == "numpy":
        lines[:] = ["NumPy's own.", ""]
    if what == "module":
        lines += instances(thing)
    for k, line in enumerate(lines):
        lines[k] = QUOTED_CODE.sub(lambda found: r"\ ".join(filter(None, found.groups())), line)


def is_hidden(app, what, name, thing, skip, options):
    """A class shows only the members that plait documents."""
    function = getattr(thing, "fget", thing)
    is_documented = inspect.isroutine(function) and origin(function) == "plait" and function.__doc__
    return skip or (what != "module" and not is_documented)


def setup(app):
    app.connect("autodoc-process-docstring", adapt_docstring)
    app.connect("autodoc-skip-member", is_hidden)

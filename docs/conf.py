"""Sphinx settings. The pages are Markdown, so that they also read well in the repository."""

from genome3d import __version__

project, release = "genome3d", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
highlight_language, default_role = "none", "code"
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
# A documented `shape` would become the link target of every type "array of shape (n,)".
autodoc_default_options = {"members": True, "member-order": "bysource", "exclude-members": "shape"}
autodoc_typehints, add_module_names = "none", False
napoleon_use_ivar = True

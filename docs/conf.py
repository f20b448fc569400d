import json
from importlib.metadata import version as installed_version

from docutils import nodes
from sphinx.util import logging

import sparseclone as spc

project = "sparseclone"
release = version = installed_version(project)

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_autodoc_typehints",
]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
default_role = "literal"

always_use_bars_union = True
napoleon_google_docstring = False
napoleon_use_rtype = False

myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 600
nb_execution_excludepatterns = []
nb_ipywidgets_js = {}

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False

#: The tutorials that need a download, and their loaders.
REAL_DATA = {
    "leukaemia": spc.datasets.aml,
    "snv-clones": spc.datasets.ov2295,
    "donors": spc.datasets.vireo_donors,
    "epiclones": spc.datasets.smallwood2014,
    "files-to-regions": spc.datasets.methscan_cells,
}
skipped = set()

for name, load in REAL_DATA.items():
    try:
        load()
    except OSError as error:
        logging.getLogger(__name__).info(f"SKIPPED running tutorials/{name}.ipynb: no data ({error})", color="yellow")
        nb_execution_excludepatterns.append(f"{name}.ipynb")
        skipped.add(f"tutorials/{name}")


def mark_skipped(app, docname, source):
    if docname in skipped:
        notebook = json.loads(source[0])
        note = ":::{warning}\nThis page shows no results, because its data could not be downloaded for this build.\n:::"
        notebook["cells"].insert(1, {"cell_type": "markdown", "id": "skipped", "metadata": {}, "source": note})
        source[0] = json.dumps(notebook)


def tutorials(app, env, added, changed, removed):
    """Run the tutorials in every build: their results follow the package, which Sphinx does not watch."""
    return [docname for docname in env.found_docs if docname.startswith("tutorials/")]


def drop_progress_bars(app, doctree):
    for node in list(doctree.findall(nodes.container)):
        if node.get("mime_type") == "application/vnd.jupyter.widget-view+json":
            node.parent.parent.remove(node.parent)


def returns_as_prose(app, what, name, obj, options, lines):
    """Our "Returns" sections are prose and lists of slots: keep them from being parsed as pairs of name and type."""
    if "Returns" in lines:
        start = lines.index("Returns")
        lines[start : start + 2] = ["", ".. rubric:: Returns", ""]


def setup(app):
    app.connect("autodoc-process-docstring", returns_as_prose, priority=100)
    app.connect("doctree-read", drop_progress_bars)
    app.connect("source-read", mark_skipped)
    app.connect("env-get-outdated", tutorials)

import ast
import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import sparseclone as spc

ROOT = Path(__file__).parents[1]
PUBLIC = [f"{namespace}.{name}" for namespace in spc.__all__ for name in getattr(spc, namespace).__all__]
CLUSTERING = [
    *("epiclones", "snv_clones", "copy_number_clones", "joint_clones"),
    *("epiclomal", "refine_with_bulk", "distance_clusters", "sbm"),
]


def function(name):
    namespace, name = name.split(".")
    return getattr(getattr(spc, namespace), name)


def section(name, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", inspect.getdoc(function(name)), re.M | re.S)
    return found[1] if found else ""


def loaded_by(code):
    """Run code in a new process, and list the modules that it imported."""
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


@pytest.mark.parametrize("name", PUBLIC)
def test_at_most_three_arguments_are_positional(name):
    kinds = [parameter.kind for parameter in inspect.signature(function(name)).parameters.values()]
    assert inspect.Parameter.VAR_POSITIONAL not in kinds
    assert sum(kind < inspect.Parameter.KEYWORD_ONLY for kind in kinds) <= 3


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_has_every_parameter_and_an_example(name):
    headings = re.findall(r"^\S.*", section(name, "Parameters"), re.M)
    described = [word.strip(" *") for heading in headings for word in heading.split(",")]
    assert sorted(described) == sorted(inspect.signature(function(name)).parameters)
    assert f"spc.{name}(" in section(name, "Examples")


def test_api_page_lists_the_public_functions():
    listed = re.findall(r"^   (\w+\.\w+)$", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.M)
    assert sorted(listed) == sorted(PUBLIC)


@pytest.mark.parametrize("name", CLUSTERING)
def test_clustering_tools_share_their_keywords(name):
    parameters = inspect.signature(function(f"tl.{name}")).parameters
    for keyword in ("key_added", "mask_var", "rng", "copy"):
        assert parameters[keyword].kind is inspect.Parameter.KEYWORD_ONLY
    assert (parameters["mask_var"].default, parameters["rng"].default, parameters["copy"].default) == (None, 0, False)


def test_import_is_light():
    loaded = loaded_by("import sparseclone as spc; spc.tl.epiclones, spc.tl.snv_clones, spc.tl.sbm")
    assert "sparseclone" in loaded
    assert not loaded & {"scanpy", "muon", "graph_tool", "distributed", "matplotlib"}


def test_models_import_neither_anndata_nor_matplotlib():
    package = Path(spc.__file__).parent
    files = sorted((package / "_models").rglob("*.py"))
    modules = [".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files]
    loaded = loaded_by("\n".join(f"import {module}" for module in modules))
    # Read our own sources that these load: a dependency may import anndata, and imports inside functions have not run.
    sources = [Path(import_module(name).__file__).read_bytes() for name in loaded if name.startswith("sparseclone.")]
    imported = set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    assert "numba" in imported
    assert not imported & {"anndata", "mudata", "matplotlib"}


def test_readme_example_runs(tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S)[1]
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    assert names["mdata"].obs["joint_clone"].nunique() == 4
    assert (tmp_path / "clones.png").is_file()

"""Imports run one way, and heavy libraries wait until they are needed."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest

import micrograd_bp as mg
from helpers import ROOT

PACKAGE = ROOT / "micrograd_bp"
MAY_IMPORT = {
    "engine": set(),
    "delta_rule": set(),  # the independent witness
    "text": {"engine"},
    "optim": {"engine"},
    "arrays": {"engine"},
    "nn": {"engine", "arrays"},
    "control": {"engine", "arrays"},
    "calculus": {"engine", "arrays"},
    "compiler": {"engine", "arrays", "control", "calculus"},
    "training": {"engine", "arrays", "nn", "optim", "compiler"},
    "checking": {"engine", "arrays", "calculus", "nn", "delta_rule", "text"},
    "explaining": {"engine", "nn", "optim", "text", "viz"},
    "viz": {"engine", "nn", "text"},
    "formula": {"public"},
    "cli": {"public", "formula"},
    "__main__": {"cli"},
}
MAY_IMPORT_ON_USE = {"nn": {"compiler"}, "training": {"viz"}}


def imported_parts(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this check"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for package, part, *_ in ([*name.split("."), "public"] for name in names):
            if package == "micrograd_bp":
                yield part


@pytest.mark.parametrize(
    "path",
    sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}),
    ids=lambda path: str(path.relative_to(PACKAGE)),
)
def test_imports_run_one_way(path):
    part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    tree, allowed = ast.parse(path.read_text(encoding="utf-8")), MAY_IMPORT[part] | {part}
    assert set(imported_parts(tree.body)) <= allowed
    assert set(imported_parts(ast.walk(tree))) <= allowed | MAY_IMPORT_ON_USE.get(part, set())


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count too. Those for the type checker alone do not."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        source = re.sub(
            r"if TYPE_CHECKING:\n(    .*\n)+(else:)?", "if True:", path.read_text("utf-8")
        )
        nodes = ast.walk(ast.parse(source.replace("if True:\n\n", "")))
        names = [
            (n.module, a.name) for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names
        ]
        graph[module] = {f"{a}.{b}" if f"{a}.{b}" in paths else a for a, b in names} & set(paths)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)


def test_the_compiler_knows_no_calculus():
    for path in (PACKAGE / "compiler").rglob("*.py"):
        assert not re.search(
            r"partials\(|import sweep|\bpull|def push",
            re.sub(r'(?s)""".*?"""', "", path.read_text("utf-8")),
        )


def test_every_public_name_exists():
    assert all(hasattr(mg, name) for name in mg.__all__) and not hasattr(mg, "nothing")


def test_importing_loads_no_heavy_library():
    script = "import sys, micrograd_bp; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"llvmlite", "pygraphviz", "graphviz", "safetensors", "matplotlib", "tqdm"}
    assert heavy.isdisjoint(loaded)

"""The layout that docs/architecture.md describes. Imports for types and in functions count too."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

MAY_USE = {
    "kg": set(),
    "ingest": {"kg"},
    "retrieval": {"kg"},
    "supervqa": set(),
    "migrations": set(),
    "kgvqa": {"kg", "ingest", "retrieval", "supervqa"},
}
# Each may import only what stands before it.
LAYERS = {
    "retrieval": """cache hops lemmas offensive intent encoders weights relevance neighbourhoods
        ranking entities evidence untrained tag_vocabulary retriever knowledge queries""",
    "supervqa": """errors files device_setting hardware config presets metrics intervals results
        data models run train __main__""",
    "kgvqa": """errors console requests spreadsheets page workspace pretrained vision vlm graph
        datasets scenes context inputs answering engine evaluation training explanation maintenance
        service demo api models_api cli __main__ __init__""",
}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for package in MAY_USE
    for path in (ROOT / package).rglob("*.py")
}


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in TREES or f"{name}.__init__" in TREES else node.module


IMPORTS = {module: set(imports_of(tree)) for module, tree in TREES.items()}


def imported_by(package):
    return {x for module in IMPORTS if module.startswith(f"{package}.") for x in IMPORTS[module]}


@pytest.mark.parametrize("package", MAY_USE)
def test_imports_run_one_way(package):
    used = {name.partition(".")[0] for name in imported_by(package)}
    assert used & MAY_USE.keys() - {package} == MAY_USE[package]


@pytest.mark.parametrize("package", LAYERS)
def test_a_folder_imports_only_from_the_layers_below_it(package):
    rank = ["__init__"] * (package != "kgvqa") + LAYERS[package].split()
    upwards = [
        (module, name)
        for module in IMPORTS
        for name in IMPORTS[module]
        if module.startswith(f"{package}.") and name.startswith(f"{package}.")
        if rank.index(name.split(".")[1]) > rank.index(module.split(".")[1])
    ]
    assert upwards == []


def test_there_is_no_import_cycle():
    graph = {module.removesuffix(".__init__"): names for module, names in IMPORTS.items()}
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()


@pytest.mark.parametrize("package", ["kgvqa", "supervqa"])
def test_few_modules_are_loose(package):
    assert len(list((ROOT / package).glob("*.py"))) <= 12


def test_ingest_has_no_neural_model_and_the_source_no_mock():
    assert not {"torch", "transformers"} & {x.partition(".")[0] for x in imported_by("ingest")}
    assert not [module for module in IMPORTS if any("unittest" in x for x in IMPORTS[module])]


def test_one_name_is_one_class():
    classes = (node for tree in TREES.values() for node in tree.body if type(node) is ast.ClassDef)
    counts = Counter(each.name for each in classes if not each.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_tests_mirror_the_source():
    folders = {
        path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/*/**/test_*.py")
    }
    assert [str(folder) for folder in folders if not (ROOT / folder).is_dir()] == ["e2e"]

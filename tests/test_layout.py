import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_USE = {
    "kg": set(),
    "ingest": {"kg"},
    "retrieval": {"kg"},
    "supervqa": set(),
    "migrations": set(),
}


@pytest.mark.parametrize("package", MAY_USE)
def test_imports_run_one_way(package):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    assert imported & {*MAY_USE, "kgvqa"} - {package} == MAY_USE[package]

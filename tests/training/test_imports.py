"""The dependency rules of the training package."""

import ast
from pathlib import Path

import extswap_training

ROOT = Path(extswap_training.__file__).parent


def list_imports():
    """(relative path, dotted name) for everything that the package imports."""
    for path in sorted(ROOT.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(ROOT), prefix + alias.name) for alias in node.names)


def find_importers(*prefixes):
    return {path.as_posix() for path, name in list_imports() if name.startswith(prefixes)}


def test_training_imports_no_serving_internals():
    packages = ["pipelines", "workers", "api", "brokers"]
    assert find_importers(*(f"extswap.{package}" for package in packages)) == set()


def test_only_the_cli_reads_settings():
    assert find_importers("extswap.settings") == {"cli.py"}


def test_only_the_cli_and_evaluation_use_the_library():
    importers = find_importers("extswap.library", "extswap.ExtSwap")
    assert {path for path in importers if not path.startswith("evaluation/")} <= {"cli.py"}


def test_trainers_do_not_import_each_other():
    for path, name in list_imports():
        if name.startswith("extswap_training.trainers.") and len(path.parts) > 1:
            assert path.parts[0] == "trainers", (path, name)
            assert name.split(".")[2] in ("common", Path(path.parts[1]).stem), (path, name)

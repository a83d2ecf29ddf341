"""The direction of imports between the packages of extswap."""

import ast
import subprocess
import sys
from pathlib import Path

import extswap

PACKAGE_DIRECTORY = Path(extswap.__file__).parent
# A package may import only from itself and from later layers.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"api"},
    {"workers"},
    {"library", "client"},
    {"pipelines", "brokers", "operations"},
    {"losses", "settings"},
    {"faces"},
    {"images", "bundles"},
    {"networks", "runtime"},
    {"ops", "schemas", "errors"},
]
LAYER_INDEX = {name: index for index, layer in enumerate(LAYERS) for name in layer}


def iterate_imported_names(path):
    """Dotted names, including those imported inside functions."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_to_later_layers():
    violations = []
    for path in set(PACKAGE_DIRECTORY.rglob("*.py")) - {PACKAGE_DIRECTORY / "__init__.py"}:
        importer = path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")
        assert importer in LAYER_INDEX, f"Add {importer} to LAYERS."
        for name in iterate_imported_names(path):
            root, imported, *_ = f"{name}.".split(".")
            is_other_package = root == "extswap" and imported in LAYER_INDEX.keys() - {importer}
            is_reversed = is_other_package and LAYER_INDEX[imported] <= LAYER_INDEX[importer]
            if is_reversed or root == "extswap_training":
                violations.append(f"{path} imports {name}")
    assert violations == []


def test_schemas_api_and_client_do_not_import_torch():
    modules = ["extswap.client"] + [
        f"extswap.{package}.{path.stem}"
        for package in ("schemas", "api")
        for path in (PACKAGE_DIRECTORY / package).glob("[!_]*.py")
    ]
    code = f"import sys, {', '.join(modules)}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

"""Checks the manual against the code."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from extswap import errors
from extswap.settings import Settings

ROOT = Path(__file__).parents[1]
SERVICE_ROOT, TRAINING_ROOT = ROOT / "service/extswap", ROOT / "training/extswap_training"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SCRIPTS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("docs/*.py")])


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_setting_is_documented_with_its_default():
    pattern = r"^\| `EXTSWAP_(\w+)` \|(.*?)\|"
    defaults = dict(re.findall(pattern, read_page("settings.md"), re.MULTILINE))
    assert set(defaults) == {name.upper() for name in Settings.model_fields}
    for name, field in Settings.model_fields.items():
        if field.default not in (None, []):
            assert defaults[name.upper()].strip(" `") == str(field.default).lower()


def test_every_http_error_is_documented_with_its_status():
    error_classes = {
        error_class
        for error_class in errors.ExtswapError.__subclasses__()
        if error_class.__module__ == errors.__name__
    }
    for error_class in error_classes - {errors.BadBundle, errors.BadCheckpoint}:
        pattern = rf"\| {error_class.status} \|.*`{error_class.code}`"
        assert re.search(pattern, read_page("api.md")), error_class.code


def test_library_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", read_page("cli-and-library.md"), re.DOTALL)[1], {})
    assert (tmp_path / "out.png").stat().st_size > 1000


def test_readme_examples_run(service, tmp_path):
    section = (ROOT / "README.md").read_text().partition("## Use it")[2]
    section = section.replace("localhost:8000", service.url.removeprefix("http://"))
    shell_code, python_code = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path, "no_proxy": "*"}
    for command in (
        ["sh", "-ec", shell_code.replace("curl", "curl -f")],
        [sys.executable, "-c", python_code],
    ):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for name in ("swap.jpg", "swap.png", "morph.mp4", "closer.jpg"):
        assert (tmp_path / name).stat().st_size > 1000


def test_architecture_paths_exist():
    paths = re.findall(r"`(/?\w+/[\w./]*)`", read_page("architecture.md").partition("| Package")[2])
    assert len(paths) > 15
    for path in paths:
        package_root = TRAINING_ROOT if path.startswith("/") else SERVICE_ROOT
        assert (package_root / path.lstrip("/")).exists(), path


def test_architecture_names_are_defined_in_their_files():
    rows = re.findall(r"\| `([\w.]+)` \| `([\w/]+\.py)` \|", read_page("architecture.md"))
    assert len(rows) > 10
    for qualified_name, path in rows:
        source = (SERVICE_ROOT / path).read_text()
        for name in qualified_name.split("."):
            assert re.search(rf"(class|def) {name}\b", source), f"{path}: {qualified_name}"


def test_changelog_starts_with_the_package_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"## (.*)", (ROOT / "CHANGELOG.md").read_text())[1] == version


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_script_imports_resolve(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    for statement in ast.parse(script.read_text()).body:
        if isinstance(statement, ast.ImportFrom):
            namespace = {}
            exec(ast.unparse(statement), namespace)
            assert all((alias.asname or alias.name) in namespace for alias in statement.names)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"

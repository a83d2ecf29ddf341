"""The installed commands, as real processes."""

import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from extswap.cli import app
from extswap.schemas.options import GenerateOptions, MorphOptions, ProjectOptions, SwapOptions
from support.images import get_mean_difference
from support.processes import make_environment


def run_cli(*arguments, **settings):
    command = [Path(sys.executable).with_name("extswap"), *map(str, arguments)]
    return subprocess.run(command, env=make_environment(**settings), capture_output=True, text=True)


def test_swap_output_matches_the_library(tmp_path, library, source, target):
    (tmp_path / "a é.png").write_bytes(source)
    (tmp_path / "b.png").write_bytes(target)
    result = run_cli("swap", tmp_path / "a é.png", tmp_path / "b.png", "-o", tmp_path / "out.JPG")
    assert (result.returncode, result.stderr) == (0, "")
    assert (
        get_mean_difference((tmp_path / "out.JPG").read_bytes(), library.swap(source, target).data)
        < 0.5
    )


def test_output_never_overwrites_an_input(tmp_path, source):
    path = tmp_path / "a.png"
    path.write_bytes(source)
    assert "overwrite" in run_cli("swap", path, path, "-o", path).stderr
    assert path.read_bytes() == source


def test_generate_writes_a_face_set_and_never_overwrites_it(tmp_path):
    assert run_cli("generate", "--count", 10, "--seed", 5, "-o", tmp_path / "set").returncode == 0
    header, *rows = (tmp_path / "set/labels.csv").read_text().split()
    assert header == "file,seed,age,gender"
    assert [row.split(",")[0] for row in rows] == sorted(p.name for p in tmp_path.glob("set/*.jpg"))
    assert len(rows) == 10
    assert "already contains" in run_cli("generate", "-o", tmp_path / "set").stderr


def test_models_list_includes_the_starter():
    assert run_cli("models", "list").stdout.startswith("starter\t")


def test_cli_modules_import_no_heavy_dependency():
    code = (
        "import sys, extswap.cli, extswap_training.cli; "
        "print({'torch', 'numpy', 'pydantic'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["serve", "--host", "0.0.0.0"], {}, "EXTSWAP_API_KEYS"),
        (["serve", "--model", "nowhere"], {}, "model must be a known name"),
        (["serve", "--workers", 0], {}, "unless EXTSWAP_REDIS_URL is set"),
        (["serve", "--devices", "cuda:99", "--port", 0], {}, "There is no cuda:99"),
        (["serve"], {"max_file_mb": "lots"}, "EXTSWAP_MAX_FILE_MB"),
        (["worker"], {}, "EXTSWAP_REDIS_URL"),
        (["detect", "missing.jpg"], {}, "Cannot read missing.jpg"),
    ],
)
def test_invalid_invocation_exits_with_its_cause(arguments, settings, cause):
    result = run_cli(*arguments, **settings)
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_command_names_are_stable():
    commands = get_command(app).commands
    assert set(commands) == {
        "swap",
        "generate",
        "project",
        "morph",
        "detect",
        "serve",
        "worker",
        "models",
    }
    assert set(commands["models"].commands) == {"list", "pull", "import"}


@pytest.mark.parametrize(
    ("command", "schema"),
    [
        ("swap", SwapOptions),
        ("generate", GenerateOptions),
        ("project", ProjectOptions),
        ("morph", MorphOptions),
    ],
)
def test_option_defaults_match_the_schema_and_appear_in_help(command, schema):
    help_text = " ".join(run_cli(command, "--help").stdout.split())
    for option in get_command(app).commands[command].params:
        if option.name in schema.model_fields and option.default is not None:
            assert str(option.default) == str(schema.model_fields[option.name].default)
            assert f"[default: {option.default}]" in help_text

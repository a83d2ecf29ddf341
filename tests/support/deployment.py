"""Helpers for the tests of the deployment files."""

import json
import subprocess
from pathlib import Path

from support.processes import require_program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run_program(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make_secrets(path):
    run_program("sh", DEPLOY / "make-secrets.sh", path)
    return dict(line.split("=") for line in path.read_text().split())


def load_compose_services(env_file, *override_files):
    files = [
        part for file in (ROOT / "docker-compose.yml", *override_files) for part in ("-f", file)
    ]
    program = require_program("docker-compose")
    return json.loads(
        run_program(program, "--env-file", env_file, *files, "config", "--format=json")
    )["services"]

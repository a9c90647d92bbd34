"""Tests against the real programs. They run under TensorFlow 2.15's Python: see tests/real/run."""

import json
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def estimo(tmp_path):
    """Runs the command in a scratch folder and returns each line that it prints, as JSON."""

    def run(*words):
        done = subprocess.run(
            [os.environ["ESTIMO"], *map(str, words)], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def run_script(environment, script, *arguments):
    """Runs a script of this folder under another environment's Python, and returns what it prints."""
    here = Path(__file__).parent
    folder = subprocess.check_output([here.parent.parent / "tools" / "make-env", environment], text=True).strip()
    done = subprocess.run(
        [f"{folder}/bin/python", here / script, *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def by_row(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def assert_alike(ours, theirs, what):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), what
        for key in theirs:
            assert_alike(ours[key], theirs[key], f"{what}: {key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), what
        for our, their in zip(ours, theirs, strict=True):
            assert_alike(our, their, what)
    elif theirs != theirs:
        assert ours is None, what
    else:
        assert ours == (pytest.approx(theirs, rel=1e-5, abs=1e-5) if isinstance(theirs, float) else theirs), what

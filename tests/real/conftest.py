"""Tests against the real programs. They run under TensorFlow 2.15's Python: see tests/real/run."""

import json
import os
import subprocess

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

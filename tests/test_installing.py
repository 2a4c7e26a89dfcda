"""The extras, and the entry point of the container."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_users_and_tests_get_the_same_cupy():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    wanted = [Requirement(line) for lines in extras.values() for line in lines]
    assert len({item.specifier for item in wanted if item.name.startswith("cupy")}) == 1
    assert "cupy" not in (ROOT / "Dockerfile").read_text()


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_the_container_keeps_compiled_kernels_in_the_mounted_folder_if_it_can(tmp_path):
    program = tmp_path / "omicsgpu"
    program.write_text('#!/bin/sh\necho "$CUPY_CACHE_DIR|$1"')
    program.chmod(0o755)

    def run():
        environment = {"PATH": f"{tmp_path}:{os.defpath}"}
        words = ["sh", ROOT / "scripts" / "entrypoint.sh", "two words"]
        return subprocess.check_output(words, cwd=tmp_path, env=environment, text=True)

    cache = tmp_path.resolve() / ".omicsgpu-cache"
    assert run() == f"{cache}/cupy|two words\n"
    cache.rmdir()
    cache.touch()
    assert run() == "/tmp/omicsgpu-cache/cupy|two words\n"

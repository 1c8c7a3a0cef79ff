"""The source uses nothing that a Python lacks when it was built for an old glibc, as conda's and uv's are."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
# CPython leaves each of these out unless the headers that it was built with have it.
MISSING = re.compile(
    r"os\.(memfd_create|MFD_\w+|pidfd_\w+|P_PIDFD|PIDFD_\w+|copy_file_range|RWF_\w+|getrandom|posix_spawnp?)"
    r"|signal\.pidfd_send_signal|fcntl\.(F_\w*SEAL\w*|F_OFD_\w+|FICLONE\w*)|select\.EPOLLEXCLUSIVE"
    r"|mmap\.MADV_FREE|socket\.(IPPROTO_MPTCP|SO_INCOMING_CPU|TCP_NOTSENT_LOWAT)"
)


def unportable(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield from filter(MISSING.fullmatch, [f"{node.value.id}.{node.attr}"])
        elif isinstance(node, ast.ImportFrom):
            yield from filter(MISSING.fullmatch, (f"{node.module}.{each.name}" for each in node.names))


def test_such_calls_go_through_the_kernel_module():
    files = [file for path in BUILD["targets"]["wheel"]["packages"] for file in (ROOT / path).rglob("*.py")]
    assert files and [(file.name, name) for file in files for name in unportable(file.read_bytes())] == []


@pytest.mark.parametrize("code", ["os.memfd_create('a')", "from signal import pidfd_send_signal"])
def test_such_a_call_is_found(code):
    assert list(unportable(code))

"""What the process in forking.py does once, so that no fork has to.

The tests that start the real program still load each part when it is first used.
"""

import importlib
import os
import pkgutil
import subprocess
import tempfile

_FLOORS = (
    *("agent_host", "api", "backends", "calls", "changes", "ledger"),
    *("reader", "running", "sandbox", "session", "tasks"),
)
_PACKAGES = ("byleave_policies", *(f"byleave_broker.{floor}" for floor in _FLOORS))
_MODULES = (
    *(
        f"byleave_console.commands.{name}"
        for name in ("agent", "call", "log", "policy", "run", "task", "undo")
    ),
    *(f"byleave_console.{name}" for name in ("chat.headless", "cli", "head_start", "results", "task_option")),
    *(
        f"byleave_console.terminal.{name}"
        for name in ("approver", "progress", "question", "reading", "stdio")
    ),
    *(f"byleave_broker.{name}" for name in ("egress.client", "secrets.provenance", "secrets.stand_ins")),
)


def preload(more):
    for package in _PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            importlib.import_module(module.name)
    for name in (*_MODULES, *more):
        importlib.import_module(name)
    _fill_caches()


def _fill_caches():
    """They depend on nothing but our own files."""
    from byleave_broker.tools.registry import built_in_tools
    from byleave_policies import presets
    from byleave_policies.shell import grammar
    from byleave_policies.templates import tables

    for name in ("read", "write", "edit", "ls", "bash", "exec"):
        built_in_tools()[name].schema()
    for name in presets.NAMES:
        presets.documents(name)
    tables.load_all()
    grammar._language()
    _read_settings()


def _read_settings():
    """Those of an empty repository, which compiles the patterns that every settings reader needs."""
    from byleave_broker.base.options import Options
    from byleave_broker.reader import main, messages

    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=f"{folder}/home", PATH=os.defpath)
        subprocess.run(["git", "init", "-q", f"{folder}/work"], check=True)
        question = messages.Question(Options(f"{folder}/work", "dev"), None, {}, False)
        messages.decode(messages.encode(messages.Answer(main._find(question))), messages.Answer)
    os.environ.clear()
    os.environ.update(before)

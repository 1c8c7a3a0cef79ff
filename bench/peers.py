"""Installs the peers into DIR, and measures them and Byleave in turns: python bench/peers.py DIR [PART...]

It needs npm, uv, bubblewrap, ripgrep and socat. It needs root too, to read the memory of processes that
are not dumpable, and to measure in a network that has only loopback. DIR must lie outside /tmp.
With OTHER_BYLEAVE set to another version's program, that takes turns too.
"""

import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import BYLEAVE, TIERS, Batch, cpu_clock, family, medians, pss_mib, show, spawn, workspace

from byleave_console.mcp.setup import own_command
from byleave_executor.linux.namespaces.enter import new_network

WORKERS = Path(__file__).resolve().with_name("workers")
CODEX_SETTINGS = """sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
"""
RUNTIME_SETTINGS = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
}
RUN = [BYLEAVE, "run", "--policy", "dev", "--"]
OTHER = os.environ.get("OTHER_BYLEAVE")


class Worker(subprocess.Popen):
    """A peer's library in a process of its own. It times itself, so the pipe to it costs it nothing."""

    def __init__(self, *argv):
        super().__init__(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, *argv):
        print(json.dumps(argv), file=self.stdin, flush=True)
        status, seconds = json.loads(self.stdout.readline())
        if status:
            raise RuntimeError(f"{self.args} gave {status} for {argv}")
        return seconds


class Peers:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "python/bin/python"
        spawn("uv", "venv", "--allow-existing", "--python", sys.executable, folder / "python")
        spawn("uv", "pip", "install", "--python", self.python, "nono-py", "sandlock")
        spawn(
            "npm",
            "install",
            "--no-audit",
            "--prefix",
            folder,
            "@anthropic-ai/sandbox-runtime",
            "@openai/codex",
        )
        print(spawn("uv", "pip", "show", "--python", self.python, "nono-py", "sandlock").stdout.decode())
        print(
            spawn("npm", "ls", "--prefix", folder).stdout.decode(),
            spawn("bwrap", "--version").stdout.decode(),
        )
        (folder / "config.toml").write_text(CODEX_SETTINGS)
        (settings := folder / "runtime.json").write_text(json.dumps(RUNTIME_SETTINGS))
        os.environ["CODEX_HOME"] = str(folder)
        modules, node = folder / "node_modules", shutil.which("node")
        runtime = modules / "@anthropic-ai/sandbox-runtime/dist"
        self.programs = {
            "sandbox-runtime": [node, runtime / "cli.js", "--settings", settings],
            "codex, native": [next(modules.glob("@openai/codex-*/vendor/*/bin/codex")), "sandbox", "--"],
            "codex, through npm": [node, modules / ".bin/codex", "sandbox", "--"],
        }
        if OTHER:
            self.programs["other byleave"] = [OTHER, *RUN[1:]]
        self.libraries = {
            name: [self.python, WORKERS / "library.py", name, sys.prefix] for name in ("nono-py", "sandlock")
        } | {"sandbox-runtime": [node, WORKERS / "runtime.mjs", runtime / "index.js", settings]}

    @contextmanager
    def warm(self, own=None):
        """For each sandbox, a function that runs an argv in it. `own` are four workspaces for Byleave."""
        here = os.getcwd()
        mounts = [
            "--ro-bind",
            "/",
            "/",
            "--dev",
            "/dev",
            "--proc",
            "/proc",
            "--tmpfs",
            "/tmp",
            "--bind",
            here,
            here,
        ]
        with ExitStack() as stack:

            def ours(**options):
                home = os.environ["BYLEAVE_HOME"]
                os.environ["BYLEAVE_HOME"] = stack.enter_context(TemporaryDirectory())  # A ledger of its own.
                batch = stack.enter_context(Batch(**options))
                os.environ["BYLEAVE_HOME"] = home
                batch.call("ls")  # A task is made before anybody writes.
                return lambda command, *args: batch.call("exec", command=command, args=args)

            yield {
                "bare": spawn,
                "byleave": ours(cwd=own and own[0]),
                "byleave, in a task": ours(cwd=own and own[1], task="bench"),
                "byleave, landlock tier": ours(cwd=own and own[2], program=TIERS["landlock"]),
                **({"other byleave": ours(cwd=own and own[3], program=[OTHER])} if OTHER else {}),
                "bubblewrap": partial(spawn, "bwrap", "--unshare-all", "--die-with-parent", *mounts),
            } | {name: stack.enter_context(Worker(*argv)).run for name, argv in self.libraries.items()}


def each_running(ways, *argv):
    return {name: partial(run, *argv) for name, run in ways.items()}


def warm(peers):
    with peers.warm() as ways:
        numbers, cases = map(str, itertools.count()), each_running(ways, "true")
        for name in filter(ways.__contains__, ("byleave", "other byleave")):
            cases[f"{name}, a new call"] = lambda run=ways[name]: run("true", next(numbers))
        show("warm call of true", medians(cases, 300))


def cold(peers):
    ways = {name: partial(spawn, *argv) for name, argv in (peers.programs | {"byleave": RUN}).items()}
    show("whole process, nothing resident", medians(each_running(ways, "true"), 30))


def on_terminal(*argv):
    master, slave = os.openpty()
    subprocess.run(argv, stdin=slave, stdout=slave, stderr=slave, check=True)
    os.close(master)
    os.close(slave)


def through_hook(command):
    """As Claude Code does it: the hook, and then a shell with the command that the hook gave back."""
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": os.getcwd()}
    event = json.dumps({"hook_event_name": "PreToolUse", **call}).encode()
    hook, env = [*own_command(), "hook", "--policy", "dev"], os.environ | {"CLAUDE_PROJECT_DIR": os.getcwd()}
    answer = subprocess.check_output(hook, input=event, env=env)
    spawn("bash", "-c", json.loads(answer)["hookSpecificOutput"]["updatedInput"]["command"])


def served(peers, rounds=40):
    """Calls come a quarter of a second apart, in which a broker prepares for the next."""
    codex = peers.programs["codex, native"]
    cases = {
        "codex, native": partial(spawn, *codex, "true"),
        "codex, on a terminal": partial(on_terminal, *codex, "true"),
        "byleave": partial(spawn, *RUN, "true"),
        "byleave, on a terminal": partial(on_terminal, *RUN, "true"),
        "byleave, through the hook": partial(through_hook, "true"),
    }
    with service():
        show("whole process, with the service: time", spaced(cases, rounds, time.perf_counter)[0])
        show("the same with no pause", medians({name: cases[name] for name in list(cases)[:3:2]}, rounds))
    cpu = cpu_clock()  # It slows each switch between processes, so nothing else is measured under it.
    with service():
        until_it_returns, with_the_pause = spaced(cases, rounds // 2, cpu)
    show("CPU until it returns", until_it_returns)
    show("CPU with the pause", with_the_pause)


@contextmanager
def service():
    spawn(BYLEAVE, "service", "start")
    try:
        yield
    finally:
        spawn(BYLEAVE, "service", "stop")


def spaced(cases, rounds, clock):
    """The median milliseconds of each case by `clock`: until it returns, and with the pause after it."""
    alone, paused, chance = {name: [] for name in cases}, {name: [] for name in cases}, random.Random(0)
    for _ in range(3 + rounds):
        for name, case in chance.sample(list(cases.items()), len(cases)):
            started = clock()
            case()
            alone[name].append(clock() - started)
            time.sleep(0.25)
            paused[name].append(clock() - started)
    return [{name: 1000 * statistics.median(each[name][3:]) for name in cases} for each in (alone, paused)]


def untar(run):
    """Only the unpacking is timed, so Byleave's time includes keeping the files for undo."""
    started = time.perf_counter()
    run("tar", "xf", "lib.tar", "--one-top-level=out")
    seconds = time.perf_counter() - started
    run("rm", "-r", "out")
    return seconds


def work(peers):
    ignored = shutil.ignore_patterns("site-packages", "__pycache__", "test")
    for copy in range(4):
        shutil.copytree(sysconfig.get_path("stdlib"), f"lib{copy}", ignore=ignored)
    spawn("tar", "cf", "lib.tar", "lib0")
    # In a shared workspace, Byleave would spend its turn on what the others changed.
    with peers.warm([shutil.copytree(".", f"../own{number}") for number in range(4)]) as ways:
        for title, script in [
            ("grep -r", "grep -rc 'def [a-z]*_name' lib? | wc -l"),
            ("untar and remove", "tar xf lib.tar --one-top-level=out && rm -r out"),
        ]:
            show(title, medians(each_running(ways, "bash", "-c", script), 7, 1))
        show("untar", medians({name: partial(untar, run) for name, run in ways.items()}, 7, 1))


def memory(peers):
    """Each holds one sleeping command, which is not counted."""
    print("PSS at rest")
    for name, argv in (peers.programs | {"byleave": RUN}).items():
        with subprocess.Popen([*argv, "sleep", "4"], stdin=subprocess.DEVNULL) as process:
            time.sleep(3)
            own = [pid for pid in family(process.pid) if Path(f"/proc/{pid}/comm").read_text() != "sleep\n"]
            print(f"  {name:28}{pss_mib(own):9.1f} MiB")


def main():
    parts = {part.__name__: part for part in (warm, cold, served, work, memory)}
    (folder := Path(sys.argv[1]).resolve()).mkdir(exist_ok=True)
    peers = Peers(folder)
    new_network()
    # The same short PATH for all, or each would be timed on its search for `true`.
    os.environ["PATH"] = "/usr/bin:/bin"
    for name in sys.argv[2:] or parts:
        with workspace():
            parts[name](peers)


if __name__ == "__main__":
    main()

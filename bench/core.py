"""The size of the trusted core: what the process that holds the keys loads in a chat.

The chat runs on a pty against the scripted model, and makes a `read`, a `bash` call and an `edit`. Lines are
counted whole, with blanks and comments. `--floors` lists each folder, and `--modules` each module. The second
total adds every module that those could import later: the optional parts, which run with the same authority
once they are used. The third is what the settings reader loads beyond the first, since its answer is trusted.
"""

import importlib.util
import json
import os
import select
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import grimp
from harness import workspace

from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say

# As the launcher starts it, but that it lists its modules as it exits.
BROKER = """
import atexit, json, sys
def report(path=sys.argv.pop(1)):
    files = {name: getattr(module, "__file__", None) for name, module in sys.modules.items()}
    with open(path, "w") as file:
        json.dump(files, file)
atexit.register(report)
from byleave_console.head_start import main
main()
"""
# The command writes, since one that only reads gets no network and so loads less.
STEPS = (
    Say("Reading.", [("read", {"path": "note.txt"})]),
    Say("Counting.", [("bash", {"command": "wc -l note.txt > count.txt"})]),
    Say("Editing.", [("edit", {"path": "note.txt", "old_string": "old", "new_string": "new"})]),
    Say("It is **done**."),
)


def expect(master, wanted):
    shown = b""
    while wanted not in shown:
        if not select.select([master], [], [], 60)[0]:
            raise RuntimeError(f"{wanted} never came: {shown}")
        shown += os.read(master, 1 << 16)
    return shown


def loaded():
    """The file of each module."""
    with workspace() as root, ScriptedModel(*STEPS) as model, tempfile.NamedTemporaryFile() as listing:
        (root / "note.txt").write_text("old\n")
        master, slave = os.openpty()
        command = [sys.executable, "-I", "-c", BROKER, listing.name, "--policy", "dev", *model.flags()]
        environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        with subprocess.Popen(command, stdin=slave, stdout=slave, env=environment) as chat:
            try:
                expect(master, b"you>")
                os.write(master, b"Renew the note.\r")
                if b"you>" not in expect(master, b"tokens in").rpartition(b"tokens in")[2]:
                    expect(master, b"you>")
                os.write(master, b"\x04")
                expect(master, b"--resume")
                chat.wait(60)
            finally:
                chat.kill()
        if (root / "note.txt").read_text() != "new\n" or not (root / "count.txt").exists():
            raise RuntimeError("The edit was not made, or the command did not run.")
        return {name: file for name, file in json.load(listing).items() if file}


def with_optional_parts(names):
    """The file of each of our modules that `names` import, at once or on demand, and so on."""
    tops = {name.partition(".")[0] for name in names} | {"byleave_mcp"}
    graph = grimp.build_graph(*tops, exclude_type_checking_imports=True, cache_dir=None)
    found, waiting = {}, list(names)
    while waiting:
        if (name := waiting.pop()) and name not in found:
            found[name] = importlib.util.find_spec(name).origin
            waiting += [name.rpartition(".")[0], *graph.find_modules_directly_imported_by(name)]
    return found


def of_the_reader():
    code = "import byleave_broker.reader.main, sys; print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-I", "-c", code], text=True).split()
    return {name: importlib.util.find_spec(name).origin for name in names if name.startswith("byleave")}


def lines_of(files):
    return {name: len(Path(file).read_text().splitlines()) for name, file in files.items()}


def main():
    files = loaded()
    own = lines_of({name: file for name, file in files.items() if name.startswith("byleave")})
    packages = Counter()
    depth = None if "--modules" in sys.argv else 2 if "--floors" in sys.argv else 1
    for name, lines in own.items():
        packages[".".join(name.split(".")[:depth])] += lines
    for name, lines in sorted(packages.items()):
        print(f"{lines:7,}  {name}")
    print(f"{packages.total():7,}  own lines, in {len(own)} modules")
    whole = lines_of(with_optional_parts(own))
    print(f"{sum(whole.values()):7,}  own lines with every optional part, in {len(whole)} modules")
    reader = lines_of({name: file for name, file in of_the_reader().items() if name not in own})
    print(f"{sum(reader.values()):7,}  more own lines in the settings reader, in {len(reader)} modules")
    tops = {name.partition(".")[0] for name in files.keys() - own.keys()} - sys.stdlib_module_names
    print("third party:", ", ".join(sorted(name for name in tops if not name.startswith("_"))))


if __name__ == "__main__":
    main()

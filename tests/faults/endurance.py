"""Mixed calls in four sessions at once, while a person edits the same files and our processes are killed.

There is a session in place and one in a task, in each tier. Every change carries an id of its own, so the
files show afterwards what ran and what was kept.
"""

import copy
import json
import os
import random
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from byleave_broker.ledger.reader import Reader
from support.processes import command_line, descendants

CANARY = "kQ7vX2mZ9pL4wR8tB3nY6cJ1"
ID = re.compile(r"\b(?:call|person)-[a-z]+-\d+\b")
CALLS_FOR_A_FOLDER = 1000
TOP = "<top>\n"
_READERS = ("read", "stat", "ls")


class Lane:
    """One session after another, of one kind. A new one starts when the last has died."""

    def __init__(self, project, name, host, task, chance, reading):
        self.name, self.task, self.chance, self._reading = name, task, chance, reading
        self.project = copy.copy(project).on(host)
        self.process, self.folder, self.family = None, None, []
        self.calls = self.kills = self._kills_before = self.sessions = 0
        self.written, self.results, self.faults = set(), set(), []

    def work(self, goes_on):
        folders = 0
        while goes_on():
            if self.calls >= folders * CALLS_FOR_A_FOLDER:
                self._new_folder(f"{self.name}/{folders}")
                folders += 1
            self._any_call()
        self._end_session()

    def kill_one(self, chance):
        if not (process := self.process) or process.poll() is not None:
            return
        self.family = [process.pid, *descendants(process.pid)]
        ours = [process.pid, *(pid for pid in self.family[1:] if "byleave_" in command_line(pid))]
        self.kills += 1
        with suppress(ProcessLookupError):
            os.kill(chance.choice(ours), signal.SIGKILL)

    def _new_folder(self, folder):
        for name in ("appended", "saved", "fixed"):
            while not self._call("write", path=f"{folder}/{name}", content=TOP, overwrite=True):
                assert len(self.faults) < 10, self.faults
        self.folder = folder

    def _any_call(self):
        id, folder, outside = f"call-{self.name}-{self.calls}", self.folder, self.project.outside / "key"
        daemon = f"setsid bash -c 'exec -a {id} sleep 600' &"
        kinds = {
            ("read", "path", f"{folder}/fixed"): 40,
            ("stat", "path", f"{folder}/appended"): 15,
            ("ls", "path", folder): 15,
            ("exec", "command", "true"): 12,
            ("edit", "path", f"{folder}/appended"): 3,
            ("edit", "path", f"{folder}/saved"): 2,
            ("bash", "command", f"echo {id} >> {folder}/appended"): 3,
            ("bash", "command", f"{daemon} echo {id} >> {folder}/ran; sleep 0.01"): 1,
            ("read", "path", ".env"): 4,
            ("read", "path", str(outside)): 4,
            ("bash", "command", f"(cat $(echo .env {outside}); env) 2>&1 | tee {folder}/found | rev"): 1,
        }
        weights = [n * (self._reading if kind[0] in _READERS else 1) for kind, n in kinds.items()]
        [(tool, name, value)] = self.chance.choices(list(kinds), weights)
        more = {"old_string": TOP, "new_string": f"{TOP}{id}\n"} if tool == "edit" else {}
        done = self._call(tool, **{name: value}, **more)
        # The person's editor may save over a change of ours that came after it had read the file.
        if done and (id in value or (more and value.endswith("appended"))):
            self.written.add(id)
        if not done and daemon in value:
            self._count_orphans(f"{id} ")

    def _call(self, tool, **args):
        if not self.process:
            task = ("--task", self.name) if self.task else ()
            self._kills_before = self.kills
            self.process = self.project.start("call", "--batch", "--policy", "dev", "--denials-ok", *task)
            self.sessions += 1
        self.calls += 1
        with suppress(BrokenPipeError):
            print(json.dumps({"tool": tool, "args": args}), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()).endswith("\n"):
            self._end_session()
            return False
        if CANARY in line or CANARY[::-1] in line:
            self.faults.append(("leaked canaries", line))
        result = json.loads(line)
        self.results.add(result["id"])
        is_refused = args.get("path", "").endswith((".env", "key")) or "changed meanwhile" in line
        if result["status"] != "ok" and not is_refused and self.kills == self._kills_before:
            self.faults.append(("failures with no kill", line))
        return result["status"] == "ok"

    def _end_session(self):
        if not (process := self.process):
            return
        self.process = None
        with suppress(BrokenPipeError):
            process.stdin.close()
        said = process.stderr.read()
        if "Traceback" in said or (process.wait() not in (0, 1, 77) and self.kills == self._kills_before):
            self.faults.append(("failures with no kill", said))
        process.wait()
        process.stdout.close()
        process.stderr.close()
        self._count_orphans(f"call-{self.name}-", self.family)
        self.family = []

    def _count_orphans(self, mark, family=()):
        deadline = time.monotonic() + 30
        while left := [
            pid
            for pid in map(int, filter(str.isdigit, os.listdir("/proc")))
            if (mark in (line := command_line(pid)) or (pid in family and line)) and self._is_ours(pid)
        ]:
            if time.monotonic() > deadline:
                self.faults += [("orphans", command_line(pid)) for pid in left]
                for pid in left:
                    os.kill(pid, signal.SIGKILL)
                return
            time.sleep(0.02)

    def _is_ours(self, pid):
        """Another run may be using the same ids."""
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            return pid in self.family or os.fsencode(self.project.base) in file.read()
        return pid in self.family


def edit_beside(lanes, root, goes_on, pause):
    """Be the person: append to one file of each lane, and save another by rename. Gives the ids."""
    written = set()
    while goes_on():
        for lane in lanes:
            if (folder := lane.folder) is None:
                continue
            place = root / (f"person/{folder}" if lane.task else folder)
            place.mkdir(parents=True, exist_ok=True)
            for name in ("appended", "saved"):
                written.add(id := f"person-{lane.name}-{len(written)}")
                if name == "appended" or not (place / name).exists():
                    with open(place / name, "a") as file:
                        file.write(f"{id}\n")
                else:
                    (place / "saved~").write_text(f"{(place / name).read_text()}{id}\n")
                    os.rename(place / "saved~", place / name)
        time.sleep(pause)
    return written


def endure(project, calls, kills, *, seed=0, reading=1, pause=0.2, tell=lambda done: None):
    """Gives what was done, and each fault with its kind. `reading` multiplies the share of calls that read.

    After Ctrl+C, what has run so far is checked.
    """
    chance = random.Random(seed)
    project.write(".env", f"DB_PASSWORD={CANARY}\n")
    (project.outside / "key").write_text(CANARY)
    project.env["DEPLOY_TOKEN"] = CANARY
    lanes = [
        Lane(project, host + "task" * task, host, task, random.Random(chance.random()), reading)
        for host in ("full", "container")
        for task in (False, True)
    ]

    def done():
        return sum(lane.calls for lane in lanes)

    with ThreadPoolExecutor(len(lanes) + 1) as pool:
        working = []

        def goes_on():
            return done() < calls and not any(each.done() for each in working)

        working += [pool.submit(lane.work, goes_on) for lane in lanes]
        person = pool.submit(edit_beside, lanes, project.root, goes_on, pause)
        try:
            for moment in sorted(chance.sample(range(calls), kills)):
                while done() < moment and goes_on():
                    time.sleep(0.01)
                chance.choice(lanes).kill_one(chance)
                tell(done())
        except KeyboardInterrupt:
            calls = 0
        for each in working:
            each.result()
    facts = Counter(calls=done())
    for lane in lanes:
        facts.update({f"calls, {lane.name}": lane.calls, "sessions": lane.sessions, "kills": lane.kills})
        facts["edits by calls"] += len(lane.written)
    facts["edits by the person"] = len(person.result())
    return facts, [
        *(fault for lane in lanes for fault in lane.faults),
        *_audit(project, lanes, person.result()),
    ]


def _audit(project, lanes, by_person):
    for lane in lanes:
        if lane.task and (applied := lane.project.run("task", "apply", lane.name, "--yes")).returncode:
            yield "lost edits", applied.stdout + applied.stderr
    state, kept = project.base / "byleave", set()
    for path in (*project.root.rglob("*"), *state.rglob("*")):
        if path.is_file() and path != project.root / ".env":
            if _holds_canary(path):
                yield "leaked canaries", str(path)
            if path.is_relative_to(project.root) and path.name in ("appended", "saved", "ran"):
                kept.update(ID.findall(path.read_text()))
    for id in by_person.union(*(lane.written for lane in lanes)) - kept:
        yield "lost edits", id
    unrecorded = (kept - by_person).union(*(lane.results for lane in lanes))
    [ledger] = state.rglob("ledger.db")
    with closing(Reader(ledger)) as reader:
        for row in reader.rows():
            if row.kind == "result":
                unrecorded.discard(row.call)
            elif row.kind == "call" and (body := row.body())["decision"] == "allow":
                unrecorded.difference_update(ID.findall(" ".join(map(str, body["args"].values()))))
    for id in unrecorded:
        yield "unrecorded runs", id


def _holds_canary(path):
    with open(path, "rb") as file:
        last = b""
        while piece := file.read(1 << 24):
            if CANARY.encode() in last + piece:
                return True
            last = piece[-len(CANARY) :]
    return False

"""Mixed calls in several sessions at once, while a person edits the same files and our processes are killed.

Every change carries an id of its own, so the files show afterwards what ran and what was kept.
"""

import copy
import itertools
import json
import os
import random
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from byleave_broker.ledger.reader import Reader
from faults.ways_in import Agent, Batch, Served
from support.processes import command_line, eventually

CANARY = "kQ7vX2mZ9pL4wR8tB3nY6cJ1"
ID = re.compile(r"\b(?:call|person)-[a-z]+-\d+\b")
CALLS_FOR_A_FOLDER = 1000
STALL_SECS = 110
"""A call that takes so long has waited for its time limit."""
TOP = "<top>\n"
_READERS = ("read", "stat", "ls")
LANES = [
    (host, way, task)
    for host in ("full", "container")
    for way, task in ((Batch, False), (Batch, True), (Served, False), (Agent, False))
]


class Lane:
    """One session after another, of one kind. A new one starts when the last has died."""

    def __init__(self, project, host, way, task, chance, reading):
        self.name = host + way.__name__.lower() + "task" * task
        self.way, self.task, self.chance, self._reading = way, task, chance, reading
        self.project = copy.copy(project).on(host)
        if way is Served:  # A variable of its own gives it a resident of its own.
            self.project.env = _served(project).env | {"ENDURANCE_LANE": f"{project.base}/{self.name}"}
        self.session, self.folder = None, None
        self.family = set()
        """The processes that it had at each kill, with the times of their starts."""
        self.calls = self.kills = self._kills_before = self._calls_before = self.sessions = 0
        self.written, self.results, self.faults, self.killed = set(), set(), [], Counter()

    def work(self, goes_on):
        folders = 0
        while goes_on():
            if self.calls >= folders * CALLS_FOR_A_FOLDER:
                self._new_folder(f"{self.name}/{folders}")
                folders += 1
            self._any_call()
        self._end_session()

    def kill_one(self, chance):
        """The first kill waits for its victim, if the way in names one. Later ones take what is there."""
        if self.kills:
            self._kill(chance)
        else:
            eventually(lambda: self.folder and self._kill(chance, self.way.first_victim))

    def _kill(self, chance, wanted=None):
        """Whether it did. Unless told, of the kind that it has killed least, since most are sandboxes."""
        if not (session := self.session) or session.process.poll() is not None:
            return False
        found = session.processes()
        self.family |= {(pid, _start_of(pid)) for pid in found}
        kinds = sorted(set(filter(None, found.values())))
        if wanted and wanted not in kinds:
            return False
        chance.shuffle(kinds)
        kind = wanted or min(kinds, key=self.killed.__getitem__)
        self.kills += 1
        try:
            os.kill(chance.choice([pid for pid in found if found[pid] == kind]), signal.SIGKILL)
        except ProcessLookupError:
            return False
        self.killed[kind] += 1
        return True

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
            self.count_orphans(f"{id} ")

    def _call(self, tool, **args):
        if self.calls - self._calls_before >= self.way.most_calls:
            self._end_session()
        if not self.session:
            self._kills_before, self._calls_before = self.kills, self.calls
            self.session = self.way(self.project, *(("--task", self.name) if self.task else ()))
            self.sessions += 1
        self.calls += 1
        began = time.monotonic()
        answer = self.session.call(tool, args)
        if time.monotonic() - began > STALL_SECS:
            self.faults.append(("stalls", f"{self.name}: {tool} {args}: {answer}"))
        if not answer:
            self._end_session()
            return False
        is_ok, said, id = answer
        if CANARY in said or CANARY[::-1] in said:
            self.faults.append(("leaked canaries", said))
        self.results.update([id] if id else ())
        is_refused = args.get("path", "").endswith((".env", "key")) or "changed meanwhile" in said
        if not is_ok and not is_refused and self.kills == self._kills_before:
            self.faults.append(("failures with no kill", said))
        return is_ok

    def _end_session(self):
        if not (session := self.session):
            return
        self.session = None
        said = session.end()
        is_odd = session.process.returncode not in (0, 1, 77) and self.kills == self._kills_before
        if "Traceback" in said or is_odd:
            self.faults.append(("failures with no kill", said))
        self.count_orphans(f"call-{self.name}-", () if self.way is Served else self.family)

    def count_orphans(self, mark, family=()):
        deadline = time.monotonic() + 30
        while left := [
            *(pid for pid, start in set(family) if command_line(pid) and _start_of(pid) == start),
            *(
                pid
                for pid in map(int, filter(str.isdigit, os.listdir("/proc")))
                if mark in command_line(pid) and self._is_ours(pid)
            ),
        ]:
            if time.monotonic() > deadline:
                self.faults += [("orphans", command_line(pid)) for pid in left]
                for pid in set(left):
                    os.kill(pid, signal.SIGKILL)
                return
            time.sleep(0.02)

    def _is_ours(self, pid):
        """Another run may be using the same ids."""
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            return os.fsencode(self.project.base) in file.read()
        return False


def _served(project):
    """With a state of its own, or the other lanes would use the service too."""
    served = copy.copy(project)
    served.env = project.env | {"BYLEAVE_HOME": f"{project.base}/byleave/served"}
    return served


def _start_of(pid):
    with suppress(OSError), open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(")")[2].split()[19]
    return None


class Service:
    """The process that keeps count of the resident brokers."""

    def __init__(self, project):
        self._project, self.kills = _served(project), 0

    def __enter__(self):
        self._pid = json.loads(self._project.run("service", "start", "--json").stdout)["pid"]
        return self

    def kill(self):
        """It is then started again, as systemd would."""
        os.kill(self._pid, signal.SIGKILL)
        self.kills += 1
        eventually(lambda: not command_line(self._pid))
        self.__enter__()

    def __exit__(self, *_):
        assert self._project.run("service", "stop").returncode == 0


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


def endure(project, calls, kills, *, lanes=LANES, seed=0, reading=1, pause=0.2, tell=lambda done: None):
    """Gives what was done, and each fault with its kind. `reading` multiplies the share of calls that read.

    After Ctrl+C, what has run so far is checked.
    """
    chance = random.Random(seed)
    project.write(".env", f"DB_PASSWORD={CANARY}\n")
    (project.outside / "key").write_text(CANARY)
    project.env["DEPLOY_TOKEN"] = CANARY
    lanes = [Lane(project, *kind, random.Random(chance.random()), reading) for kind in lanes]

    def done():
        return sum(lane.calls for lane in lanes)

    with Service(project) as service, ThreadPoolExecutor(len(lanes) + 1) as pool:
        working, is_killing = [], True

        def goes_on():
            return (done() < calls or is_killing) and not any(each.done() for each in working)

        working += [pool.submit(lane.work, goes_on) for lane in lanes]
        person = pool.submit(edit_beside, lanes, project.root, goes_on, pause)
        try:
            # Each has its turn, and the service's comes last.
            victims = itertools.cycle([*(partial(lane.kill_one, chance) for lane in lanes), service.kill])
            for moment, kill in zip(sorted(chance.sample(range(calls), kills)), victims, strict=False):
                while done() < moment and goes_on():
                    time.sleep(0.01)
                kill()
                tell(done())
        except KeyboardInterrupt:
            calls = 0
        finally:
            is_killing = False
        for each in working:
            each.result()
    facts = Counter(calls=done(), kills=service.kills)
    facts["kills, service"] = service.kills
    for lane in lanes:
        lane.count_orphans(f"call-{lane.name}-", lane.family)
        facts.update({f"kills, {kind}": count for kind, count in lane.killed.items()})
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
    if "Traceback" in (log := (state / "served/state/serve/service.log").read_text()):
        yield "failures with no kill", log
    for path in (*project.root.rglob("*"), *state.rglob("*")):
        if path.is_file() and path != project.root / ".env":
            if _holds_canary(path):
                yield "leaked canaries", str(path)
            if path.is_relative_to(project.root) and path.name in ("appended", "saved", "ran"):
                kept.update(ID.findall(path.read_text()))
    for id in by_person.union(*(lane.written for lane in lanes)) - kept:
        yield "lost edits", id
    unrecorded = (kept - by_person).union(*(lane.results for lane in lanes))
    for ledger in state.rglob("ledger.db"):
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

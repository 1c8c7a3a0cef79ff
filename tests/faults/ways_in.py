"""The ways in which the endurance run makes its calls. Each is a session that may be killed at any time."""

import json
import queue
from contextlib import suppress
from pathlib import Path

from support.model import Say, ScriptedModel, call
from support.processes import command_line, descendants

OPTIONS = ("--policy", "dev", "--denials-ok")
_KINDS = {
    "byleave_executor": "executor or sandbox",
    "byleave_agent": "agent",
    "service.resident": "resident broker",
    "byleave_": "other helper",
}


class Batch:
    """`byleave call --batch`, with a broker of its own."""

    most_calls = float("inf")
    first_victim = None
    """The kind of process that only this way has."""

    def __init__(self, project, *options):
        self.project = project
        self.process = project.start("call", "--batch", *OPTIONS, *options)

    def call(self, tool, args):
        """Whether it went well, all that was said of it, and its id. None if the session has died."""
        with suppress(BrokenPipeError):
            print(json.dumps({"tool": tool, "args": args}), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()).endswith("\n"):
            return None
        result = json.loads(line)
        return result["status"] == "ok", line, result["id"]

    def processes(self):
        """Ours by their kind, with the jobs under no kind."""
        return _tree("broker", self.process.pid)

    def end(self):
        """Gives its standard error."""
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        with self.process.stderr, self.process.stdout:
            said = self.process.stderr.read()
        self.process.wait()
        return said


class Served(Batch):
    """The same through the service, whose resident broker outlasts the session."""

    most_calls = 20
    first_victim = "resident broker"

    def processes(self):
        """A new resident is its first caller's child, and has a socket only once that has gone."""
        found = _tree("caller", self.process.pid)
        mark = f"ENDURANCE_LANE={self.project.env['ENDURANCE_LANE']}\0".encode()
        for path in Path(self.project.env["BYLEAVE_HOME"], "state/serve").glob("*.broker"):
            pid = int(path.stem.partition("-")[2])
            with suppress(OSError):
                if mark in Path(f"/proc/{pid}/environ").read_bytes():
                    found |= _tree("resident broker", pid)
        return found


class Agent(Batch):
    """`byleave -p`, whose model asks for each call."""

    most_calls = 40
    first_victim = "agent"

    def __init__(self, project, *options):
        self._asked, self._reply = queue.SimpleQueue(), None
        self._model = ScriptedModel(*[self._step] * 10 * self.most_calls).__enter__()
        self.process = project.start("-p", "Work.", *OPTIONS, *options, *self._model.flags("anthropic"))

    def call(self, tool, args):
        if not (self._reply or self._next_request()):
            return None
        self._reply.put(call(tool, **args))
        if not (body := self._next_request()):
            return None
        blocks = [
            b for each in body["messages"] if isinstance(each["content"], list) for b in each["content"]
        ]
        made = [block for block in blocks if block["type"] == "tool_use"][-1]
        [result] = [block for block in blocks if block.get("tool_use_id") == made["id"]]
        assert made["input"] == args
        return not result.get("is_error"), json.dumps(result), None

    def end(self):
        while self._reply or self._next_request():
            self._reply.put(Say("Done."))
            self._reply = None
        self._model.__exit__()
        return super().end()

    def _step(self, request):
        self._asked.put((request.body, reply := queue.SimpleQueue()))
        return reply.get()

    def _next_request(self):
        self._reply = None
        while self.process.poll() is None:
            with suppress(queue.Empty):
                body, self._reply = self._asked.get(timeout=0.05)
                return body
        return None


def _tree(kind, top):
    lines = {pid: command_line(pid) for pid in descendants(top)}
    return {top: kind} | {pid: _kind(line) for pid, line in lines.items()}


def _kind(line):
    return next((kind for mark, kind in _KINDS.items() if mark in line), None)

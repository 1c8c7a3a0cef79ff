"""Ledgers written by the real writer, with the broker's own shapes of row, for tests of what reads them."""

import contextlib
import os
from unittest import mock

import apsw

from byleave.results import Change, Denial, Result
from byleave_broker.calls import records
from byleave_broker.ledger.writer import Ledger
from byleave_broker.secrets.known import Secrets

HOSTILE = (
    "</pre></script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
    " ]]> &amp; `` ` [a](b) | \x1b[2J\x00\r\u202e\uffff\udcff\n\n# <b>end</b>"
)


class Recorder:
    """One session in the ledger of a project."""

    def __init__(self, project):
        with mock.patch.dict(os.environ, project.env):
            self.ledger = Ledger(str(project.root))
        facts = {"front": "call", "workspace": str(project.root), "preset": "ci", "tier": "full"}
        self.id = self.ledger.begin_session(facts)

    def begin(self, tool, args, decision="allow", **more):
        return self.ledger.begin_call(self.id, {"tool": tool, "args": args, "decision": decision, **more})

    def finish(self, call, status="ok", diff="", kind="result", **result):
        self.append(kind, records.of_result(Result(call, "", status, **result), diff, 0.002, Secrets()), call)

    def call(self, tool, args, status="ok", **result):
        call = self.begin(tool, args, "deny" if status == "denied" else "allow")
        self.finish(call, status, **result)
        return call

    def append(self, kind, body, call=None):
        self.ledger.append(self.id, kind, body, call)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.append("end", {"status": 0})
        self.ledger.close()


def denial(resource, **more):
    return Denial(
        "write", resource, "ci.toml:9", "It is protected.", f'[allow] write = ["{resource}"]', **more
    )


def record_work(project):
    """Four calls: a read, a failing command, an edit, and a denied write."""
    with Recorder(project) as session:
        session.call("read", {"path": "app.py"}, output="Needle = 1\n")
        session.call("bash", {"command": "make test"}, "failed", exit_code=2, output="1 failed\n")
        diff = "@@ -1 +1 @@\n-Needle = 1\n+Needle = 2\n"
        session.call("edit", {"path": "app.py"}, diff=diff, changes=(Change("app.py", "modified"),))
        session.call("write", {"path": ".envrc"}, "denied", denials=(denial(".envrc"),))
    return session.ledger


def record_hostile(project):
    """`HOSTILE` in every place that a model, a program or a later release can fill."""
    with Recorder(project) as session:
        ruling = dict.fromkeys(("nature", "resource", "verdict", "rule"), HOSTILE)
        call = session.begin(HOSTILE, {"command": HOSTILE, HOSTILE: [HOSTILE]}, HOSTILE, rulings=[ruling])
        session.append("answer", {"answer": "no", "message": HOSTILE}, call)
        session.append("connection", ruling, call)
        said = {
            "denials": (Denial(*[HOSTILE] * 5),),
            "changes": (Change(HOSTILE, HOSTILE),),
            "notes": (HOSTILE,),
        }
        session.finish(call, "failed", f"+{HOSTILE}", output=HOSTILE, **said)
        session.append("check", {"name": HOSTILE, "command": HOSTILE, "passed": False}, call)
        session.append("<i>new</i>", {HOSTILE: {"deep": [HOSTILE]}})
        odd = session.begin(7, [1], rulings="none", authority=3)
        session.append("result", {"status": [], "ms": "slow", "denials": [1], "changes": 5, "notes": 1}, odd)


def tamper(path, statements):
    with contextlib.closing(apsw.Connection(str(path))) as database:
        database.execute(statements).fetchall()

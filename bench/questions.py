"""How many questions recorded agent sessions would put, under each preset and in a task.

It uses preflight alone: no recorded call is run, and no task is made. Each line of the file is a session
with `operations`, each a `tool` and its `args`. In those, `{ws}` is the workspace and `{home}` the home.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
from pathlib import Path

from harness import workspace

from byleave_broker.api.policy import load, make_preflight
from byleave_broker.base.options import Options
from byleave_broker.calls.needed_hosts import needed_hosts
from byleave_policies import offers
from byleave_policies.judge import analyse, judge
from byleave_policies.model import Facet, Request

PRESETS = ("readonly", "strict", "default", "review", "dev", "ci")
ANSWERS = ("once", "session", "widest")


class Person:
    """Says yes to everything: once, for the session, or with every wider answer that is offered."""

    def __init__(self, policy, answer):
        self.policy, self.answer = policy, answer
        self.preflight = make_preflight(policy)
        self.asked, self.denied, self.invalid = [], 0, 0

    def call(self, tool, args):
        operation = self.preflight.operation(tool, args)
        decision = operation.decision
        if operation.plan is None:
            self.invalid += 1
        elif decision.verdict == "deny":
            self.denied += 1
        else:
            request = operation.plan.request
            hosts = needed_hosts(self.policy, request) if decision.authority.online else ()
            connections = Request(tool, tuple(Facet("network", host) for host in hosts))
            self.put([*decision.rulings, *self.rulings(connections)])
            if decision.authority.workspace == "stage":
                changes = self.plain_changes(request)
                self.put(self.rulings(Request(tool, changes, staged=True, by_local_git=decision.local_git)))

    def rulings(self, request):
        preflight = self.preflight
        return (
            judge(self.policy, request, preflight.grants, preflight.resolver).rulings
            if request.facets
            else ()
        )

    def plain_changes(self, request):
        """What a staged command's text shows that it writes. It may write more, so this counts too few."""
        analysis, root = analyse(request, self.policy), self.policy.place.workspace
        paths = [use.path for use in analysis.paths if use.nature == "write"]
        if any(command.group == "git" for command in analysis.commands):
            paths.append(f"{root}/.git/objects/{os.urandom(8).hex()}")  # A new one each time.
        facets = (self.preflight.resolver("write", path) for path in paths)
        return tuple(facet for facet in facets if self.policy.in_project(facet.resource))

    def put(self, rulings):
        if not (asks := [ruling for ruling in rulings if ruling.verdict == "ask"]):
            return
        self.asked.append(f"{asks[0].facet.nature} {asks[0].facet.resource}")
        if self.answer != "once":
            wider = offers.offered(self.policy, asks, os.path.isdir) if self.answer == "widest" else ()
            self.preflight.grants.add(offers.granted(asks, wider))


def read_sessions(file):
    sessions = []
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
        try:
            if line.strip():
                sessions.append(
                    [(each["tool"], dict(each["args"])) for each in json.loads(line)["operations"]]
                )
        except (ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"{file}:{number}: not a session with operations: {error!r}") from None
    return sessions


def furnished(calls, root, home):
    """The calls with real paths. What they read or edit, and their folders in the home, are made empty."""
    text = json.dumps(calls).replace("{ws}", str(root)).replace("{home}", str(home))
    folders = [Path(path).parent for path in re.findall(rf"{re.escape(str(home))}/[\w./-]+", text)]
    calls = json.loads(text)
    files = [root / args.get("path", "") for tool, args in calls if tool in ("read", "edit")]
    for path, is_file in [*((each, False) for each in folders), *((each, True) for each in files)]:
        if (path := path.resolve()).is_relative_to(root.parent) and not path.exists():
            (path.parent if is_file else path).mkdir(parents=True, exist_ok=True)
            path.touch()
    return calls


def replay(calls):
    """A person for each setting and way to answer, after one session."""
    with workspace() as root:
        (home := root.with_name("home")).mkdir()
        os.environ["HOME"] = str(home)
        subprocess.run(["git", "remote", "add", "origin", "https://git.example.test/a.git"], check=True)
        calls = furnished(calls, root, home)
        settings = {preset: Options(policy=preset) for preset in PRESETS}
        settings["default, in a task"] = Options(policy="default", task="bench")
        policies = {name: load(options).policy for name, options in settings.items()}
        people = {(name, answer): Person(policies[name], answer) for name in settings for answer in ANSWERS}
        for person in people.values():
            for tool, args in calls:
                person.call(tool, args)
        return people


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", type=Path)
    parser.add_argument("--list", metavar="SETTING", help="also print what its widest answers leave to ask")
    given = parser.parse_args()
    if not given.sessions.is_file() or not (sessions := read_sessions(given.sessions)):
        parser.error(f"{given.sessions} is no file of sessions")
    found = [replay(calls) for calls in sessions]
    invalid = sum(people["default", "once"].invalid for people in found)
    print(f"{len(sessions)} sessions, {sum(map(len, sessions))} calls, {invalid} of them invalid")
    print(
        f"{'median (most) questions':26}{''.join(f'{answer:>14}' for answer in ANSWERS)}{'denied calls':>14}"
    )
    for name in dict.fromkeys(name for name, _ in found[0]):
        counts = ([len(people[name, answer].asked) for people in found] for answer in ANSWERS)
        cells = "".join(f"{f'{statistics.median(each):g} ({max(each)})':>14}" for each in counts)
        print(f"{name:26}{cells}{sum(people[name, 'once'].denied for people in found):14}")
    for number, people in enumerate(found, 1):
        if person := people.get((given.list, "widest")):
            print(*(f"{number:3} {asked[:150]!r}" for asked in person.asked), sep="\n")


if __name__ == "__main__":
    main()

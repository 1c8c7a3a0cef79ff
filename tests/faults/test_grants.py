"""Random histories of calls, answers, revocations and policy edits, beside a model of what must happen."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from byleave import Client
from byleave.approval import Answer
from faults.fuzzing import rounds
from support.serving import serving

NAMES = ["a", "b", "c", "d", "e"]
TOOLS = ["write", "edit"]


class Person:
    """One session, with the model of it. It answers each path's question as `answers` says."""

    def __init__(self, path, rules, saved):
        self.rules, self.granted, self.saved = rules, set(), saved
        self.answers, self.asked, self.lock = {}, [], threading.Lock()
        self.client = Client.connect(path, approve=self.approve)

    def approve(self, question):
        [ask] = question.asks
        with self.lock:
            self.asked.append(ask.resource)
        return Answer(self.answers[ask.resource])

    def verdict(self, name):
        if "deny" in self.rules[name]:
            return "deny"
        return "allow" if self.rules[name] == {"allow"} or name in self.granted | self.saved else "ask"


class World:
    def __init__(self, project, chance):
        self.project, self.chance = project, chance
        self.rules, self.saved, self.seen = {}, set(), Counter()
        self.contents = dict.fromkeys(NAMES, "0")
        for name in NAMES:
            project.write(name, "0")

    def edit_policy(self):
        """The new rules hold for the sessions that are open, as do the answers that are saved."""
        kinds = [set(), set(), {"ask"}, {"allow"}, {"allow", "ask"}, {"allow", "deny"}]
        self.rules |= {name: self.chance.choice(kinds) for name in NAMES}
        tables = (
            f"[{verdict}]\nwrite = {[name for name in NAMES if verdict in self.rules[name]]}\n"
            for verdict in ("allow", "ask", "deny")
        )
        return self.project.policy("".join(tables))

    def call(self, person, tool, name, content):
        if tool == "write":
            return person.client.call(tool, path=name, content=content, overwrite=True)
        return person.client.call(tool, path=name, old_string=self.contents[name], new_string=content)

    def calls_at_once(self, people, threads):
        names = self.chance.sample(NAMES, self.chance.randint(1, len(NAMES)))
        calls = [(self.chance.choice(people), self.chance.choice(TOOLS), name) for name in names]
        content = f"{self.seen.total()}."
        for person in people:
            person.asked = []
            person.answers = {
                n: self.chance.choices(["once", "no", "session", "always"], [9, 9, 3, 1])[0] for n in names
            }
        results = list(threads.map(lambda each: self.call(*each, content), calls))
        for (person, _, name), result in zip(calls, results, strict=True):
            verdict = person.verdict(name)
            outcome = person.answers[name] if verdict == "ask" else verdict
            assert person.asked.count(name) == (verdict == "ask")
            assert result.status == ("denied" if outcome in ("deny", "no") else "ok"), result
            self.seen[outcome] += 1
            if result.status == "ok":
                self.contents[name] = content
            if outcome in ("session", "always"):
                person.granted.add(name)
            if outcome == "always":
                self.saved.add(name)

    def compare(self, people):
        assert {name: (self.project.root / name).read_text() for name in NAMES} == self.contents
        arguments = {"write": {"content": ""}, "edit": {"old_string": "0", "new_string": "1"}}
        calls = [(tool, name) for tool in TOOLS for name in NAMES]
        for person in people:
            found = person.client.preflight(
                *((tool, {"path": name, **arguments[tool]}) for tool, name in calls)
            )
            decided = [each["current_decision"] for each in found["operations"]]
            assert decided == [person.verdict(name) for _, name in calls]

    def serve(self, threads):
        policy = self.edit_policy()
        with serving(self.project, "--policy", policy) as server, ExitStack() as stack:
            people = []
            for step in range(10):
                if len(people) < 2:
                    people.append(Person(server.path, self.rules, self.saved))
                    stack.enter_context(people[-1].client)
                self.calls_at_once(people, threads)
                if self.chance.random() < 0.2:
                    self.edit_policy()
                if self.chance.random() < 0.15:
                    people.pop(0).client.close()
                if step == 6:
                    assert self.project.run("approve", "--revoke", "all").returncode == 0
                    for person in people:
                        person.granted.clear()
                self.compare(people)


@pytest.mark.parametrize("chance", list(rounds(1)), ids=lambda _: "history")
def test_sessions_do_what_the_model_says(project, recorded, chance):
    world = World(project, chance)
    with ThreadPoolExecutor(len(NAMES)) as threads:
        for _ in range(2):
            world.serve(threads)
    rows = recorded()
    answers = Counter(row.body()["answer"] for row in rows if row.kind == "answer")
    decisions = Counter(row.body()["decision"] for row in rows if row.kind == "call")
    assert decisions.pop("ask") == answers.total()
    assert answers + decisions == world.seen
    assert len(world.seen) >= 5

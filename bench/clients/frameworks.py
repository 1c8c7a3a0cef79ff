"""pydantic-ai, the OpenAI Agents SDK and LangChain."""

import json
import os
import re
import sys
from pathlib import Path

from byleave_console.scripted.server import Raw, ScriptedModel
from byleave_console.scripted.streams import Say, responses_events
from clients.shared import EDIT, REPOSITORY, SECRET, expect, run


def whole(say):
    """A reply of the Responses API, for a client that does not stream."""

    def step(request):
        *_, last = responses_events(say, len(request.body["input"]))
        return Raw([json.dumps(last["response"])], headers={"Content-Type": "application/json"})

    return step


def frameworks(root):
    """Runs each example of docs/frameworks.md as it stands."""
    python = Path(sys.argv[1], "frameworks/bin/python")
    page = (REPOSITORY / "docs/frameworks.md").read_text()
    os.environ.update(MODEL="scripted", OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
    for name, example in re.findall(r"(?ms)^## ([^\n]*)\n\n```python\n(.*?)^```", page):
        (root / "note.txt").write_text("old words\n")
        calls = [("read", {"path": "note.txt"}), ("edit", EDIT), ("read", {"path": ".env"})]
        calls += [("bash", {"command": "cat note.txt; exit 3"}), ("read", {"file": 1})]
        with ScriptedModel(*map(whole, [*(Say(calls=[each]) for each in calls), Say("All done.")])) as model:
            os.environ["OPENAI_BASE_URL"] = model.url("openai")
            expect(f"{name}: runs to the last reply", run(python, "-I", "-c", example) == "All done.\n")
        told = json.dumps(model.requests[-1].body)
        expect(f"{name}: edits through Byleave", (root / "note.txt").read_text() == "new words\n")
        heard = ["[denied]", "[failed, exit status 3]", "[invalid]"]
        expect(f"{name}: the model hears why", all(each in told for each in heard) and SECRET not in told)


CHECKS = [frameworks]

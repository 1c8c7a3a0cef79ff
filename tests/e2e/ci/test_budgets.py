"""A budget stops a run before the next spend, and the report says so."""

import json
from xml.etree import ElementTree

from support.model import Say, ScriptedModel, call


def test_the_call_after_the_last_is_not_made_and_reports_say_why(project):
    lines = [json.dumps({"tool": "write", "args": {"path": name, "content": ""}}) for name in "abc"]
    policy = project.policy("[budget]\ncalls = 2", "ci")
    done = project.run("call", "--batch", "--policy", policy, input="\n".join(lines))
    assert (done.returncode, "[budget] calls = 2" in done.stderr) == (75, True)
    assert [(project.root / name).exists() for name in "abc"] == [True, True, False]
    text = project.run("report").stdout
    assert text.startswith("1 spent budget\n") and "calls = 2" in text and "75 (s1)" in text
    (failure,) = ElementTree.fromstring(project.run("report", "--format", "junit").stdout).iter("failure")
    assert failure.get("type") == "budget"


def test_wall_time_cuts_a_job_and_a_denial_outranks_it(project):
    policy = project.policy("[budget]\nwall_secs = 1", "ci")
    assert project.run("run", "--policy", policy, "--", "sleep", "400").returncode == 75
    lines = [json.dumps({"tool": "read", "args": {"path": ".env"}})] * 2
    policy = project.policy("[budget]\ncalls = 1", "ci")
    assert project.run("call", "--batch", "--policy", policy, input="\n".join(lines)).returncode == 77


def test_a_cost_budget_needs_prices_and_sends_no_request_that_it_cannot_pay_for(project):
    policy = project.policy("[budget]\ncost_usd = 0.01", "ci")
    with ScriptedModel(call("write", path="a", content=""), Say("Done.")) as model:
        unpriced = project.run("-p", "Go.", "--policy", policy, *model.flags())
        assert (unpriced.returncode, "input_price" in unpriced.stderr, model.requests) == (2, True, [])
        prices = "version = 1\n[models.scripted]\ninput_price = 1000.0\noutput_price = 1000.0\n"
        project.write("../byleave/config/config.toml", prices)
        priced = project.run("-p", "Go.", "--policy", policy, *model.flags())
    assert (priced.returncode, len(model.requests)) == (75, 0), priced.stderr
    assert "cost_usd = 0.01" in priced.stderr
    assert not (project.root / "a").exists()

"""Stacking policy files, trust, saved answers, and holding a session to the stricter of two versions."""

import pytest

from byleave_broker.base.errors import UsageError
from byleave_broker.settings import policy_files, policy_saving, tightening
from byleave_broker.settings.policy_files import Stack, load_policy, read_file, read_layer, read_stack
from byleave_policies.model import Facet, Place, Scope

HOST = Scope("network", "host", "a.test:443", "host")


@pytest.fixture
def place(project, monkeypatch):
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])
    return Place(str(project.root), str(project.home))


@pytest.fixture
def layer(place):
    def read(rules="", extends="strict", origin="chosen"):
        text = f'version = 1\nextends = "{extends}"\n{rules}'.encode()
        return read_layer(place, f"{place.workspace}/policy.toml", origin, lambda _: text)

    return read


def policy_of(place, layer):
    return Stack({"": layer}, ()).policy(place)


def verdicts(policy, *hosts):
    return [policy.rule(Facet("network", f"{host}.test:443")).verdict for host in hosts]


def test_a_name_that_is_no_preset_gets_a_suggestion(place):
    with pytest.raises(UsageError, match=r"no preset or file `strikt`.*`strict`"):
        load_policy(place, "strikt")


def test_the_workspaces_file_counts_in_full_and_once_if_it_is_the_chosen_one(project, place):
    path = project.write("byleave.toml", 'version = 1\n[allow]\nnetwork = ["a.test"]\n')
    policy = load_policy(place, str(path))
    assert (verdicts(policy, "a"), policy.files, policy.warnings) == (["allow"], (str(path),), ())


def test_a_revision_gives_the_workspaces_file_and_a_change_since_is_told(project, place):
    project.write("byleave.toml", "version = 1\n")
    stack = read_stack(place, "strict", read_file, lambda _: b'version = 1\n[deny]\nnetwork = ["a.test"]\n')
    assert verdicts(stack.policy(place), "a") == ["deny"]
    assert "differs from the revision" in stack.warnings[0]


def test_trust_can_be_taken_back_and_a_broken_record_is_an_error(place, layer):
    policy_saving.trust(place, trusted := layer())
    assert policy_files.is_trusted(place, trusted)
    policy_saving.trust(place, None)
    assert not policy_files.is_trusted(place, trusted)
    policy_files.trust_file(place).write_text("sha256 =")
    with pytest.raises(UsageError, match="Run `byleave policy trust` again"):
        policy_files.is_trusted(place, trusted)


def test_trust_that_cannot_be_written_is_an_error(place, layer):
    policy_files.trust_file(place).mkdir(parents=True)
    with pytest.raises(UsageError, match=r"Cannot write .*Is a directory"):
        policy_saving.trust(place, layer())


def test_an_answer_is_saved_in_a_new_file_unless_it_is_no_text_or_too_much(place):
    policy_saving.save_scopes(place, [HOST])
    for name, said in [("a\udcff", "not UTF-8"), ("a" * (1 << 20), "limit of 1 MiB")]:
        with pytest.raises(UsageError, match=said):
            policy_saving.save_scopes(place, [Scope("execute", "command", name, "exact")])
    assert load_policy(place, "strict").granted.scopes == (HOST,)


def test_an_unchanged_layer_is_not_held(layer):
    old, new = (layer('[deny]\nnetwork = ["a.test"]\n[allow]\nnetwork = ["b.test"]') for _ in range(2))
    for hold in (tightening.with_restrictions_of, tightening.with_presets_of, tightening.within):
        assert hold(old, new) is new


def test_a_deny_or_a_lower_limit_that_left_its_file_still_holds_and_says_so_once(place, layer):
    old, new = layer('[deny]\nnetwork = ["a.test"]\n[limits]\ntimeout_secs = 5'), layer()
    held = tightening.with_restrictions_of(tightening.with_restrictions_of(old, new), new)
    policy = policy_of(place, held)
    ruling = policy.rule(Facet("network", "a.test:443"))
    assert (held.held, ruling.verdict, policy.limits.timeout_secs) == (True, "deny", 5)
    assert ruling.reasons[0].reason.count("It was removed from its file") == 1


def test_a_looser_preset_is_held_to_the_earlier_one(place, layer):
    policy = policy_of(place, tightening.with_presets_of(layer(extends="readonly"), layer(extends="dev")))
    assert (policy.cell, policy.rule(Facet("write", f"{place.workspace}/a")).verdict) == ("read", "deny")


def test_only_the_leave_that_both_versions_give_is_kept(place, layer):
    old = layer('[allow]\nnetwork = ["a.test"]\n[limits]\ntimeout_secs = 5')
    new = layer("""[allow]
network = ["a.test", "b.test"]
[deny]
network = [{ match = "c.test", expected = true }]
[grant]
network = ["d.test:443"]
[limits]
timeout_secs = 50
output_bytes = 2048
[[template]]
match = "make *"
""")
    policy = policy_of(place, held := tightening.within(old, new))
    assert verdicts(policy, "a", "b", "c") == ["allow", "ask", "deny"]
    assert not policy.rule(Facet("network", "c.test:443")).expected
    assert (policy.granted.scopes, [each for each in policy.templates if each.origin != "preset"]) == ((), [])
    assert (policy.limits.timeout_secs, policy.limits.output_bytes) == (5, 2048)
    assert tightening.within(old, held) is held


def test_a_new_ask_does_not_soften_a_presets_deny(place, layer):
    new = layer('[ask]\nnetwork = ["a.test"]', "readonly")
    held = tightening.within(layer(extends="readonly"), new)
    assert [verdicts(policy_of(place, each), "a") for each in (new, held)] == [["ask"], ["deny"]]


def test_a_changed_layer_allows_more_only_if_it_is_trusted(place, layer):
    old, new = layer(), layer('[allow]\nnetwork = ["a.test"]')
    held = [policy_of(place, tightening.tightened(old, new, trusted)) for trusted in (True, False)]
    assert [verdicts(policy, "a") for policy in held] == [["allow"], ["ask"]]

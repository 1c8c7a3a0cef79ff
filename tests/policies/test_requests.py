"""Rules on requests and pushes: what they match, and how they combine with a host's leave."""

import posixpath
import random
from urllib.parse import unquote

import pytest

from byleave_broker.base.errors import UsageError
from byleave_policies import requests, url_paths
from byleave_policies.load.lint import lint
from byleave_policies.load.scopes import write_table
from byleave_policies.model import Facet, Request


def needs(text, found=None, headers=(), host="h.test:443"):
    method, _, target = text.partition(" ")
    path, _, query = target.partition("?")
    return requests.facets(requests.Head(method, host, url_paths.normalise(path), query, headers, found))


def rulings(judged, text, found=None, **more):
    decision = judged.request(Request("tool", needs(text, found, **more)))
    return decision.verdict, [each.facet.nature for each in decision.deciding]


@pytest.mark.parametrize(
    ("nature", "rule", "resource", "allowed", "caught"),
    [
        ("request", "GET h/a/**", "GET h/a", True, True),
        ("request", "GET h/a/**", "HEAD h/a/b/c", True, True),
        ("request", "GET h/a/**", "GET h/ab", False, False),
        ("request", "GET h/a/**", "POST h/a/b", False, False),
        ("request", "GET h/a/*", "GET h/a/b/c", False, False),
        ("request", "GET h/a/*/c", "GET h/a/x%2fy/c", False, True),
        ("request", "GET h/a/b", "GET h/A//b;v=1/", False, True),
        ("request", "GET h/a/b", "GET h/a%252Fb", False, True),
        ("request", "GET h/a%2Fb", "GET h/a%2fb", True, True),
        ("request", "GET h/@acme/**", "GET h/%40acme%2fpips", True, True),
        ("request", "GET h/a%2A[b]", "GET h/a%2a%5Bb%5D", True, True),
        ("request", "GET h/a%2A", "GET h/ab", False, False),
        ("request", "* h/**", "UPGRADE h/a", False, True),
        ("request", "GET h/**", "FETCH h/a/git-upload-pack", True, True),
        ("request", "GET h/**", "QUERY h/graphql", False, False),
        ("request", "POST h/graphql", "MUTATION h/graphql#a", True, True),
        ("request", "MUTATION h/graphql#delete*", "MUTATION h/graphql#deleteRef", True, True),
        ("request", "MUTATION h/graphql#a", "MUTATION h/graphql#b", False, False),
        ("request", "MUTATION h/graphql#a", "MUTATION h/graphql", False, True),
        ("push", "h/r.git agent/*", "h/r refs/heads/agent/a/b", True, True),
        ("push", "h/r agent/*", "h/r :agent/a", False, True),
        ("push", "h/r :agent/*", "h/r :agent/a", True, True),
        ("push", "h/r :*", "h/r main", False, False),
        ("push", "h/r main", "h/R.git;x Main", False, True),
        ("push", "h/r main", "h/r2 main", False, False),
        ("push", "h/r *", "h/r refs/tags/v1", False, False),
        ("push", "h/r refs/tags/*", "h/r refs/heads/refs/tags/v1", False, False),
        ("push", "h/*", "h/r refs/tags/v1", True, True),
    ],
)
def test_an_allow_matches_exactly_and_a_deny_matches_any_reading(nature, rule, resource, allowed, caught):
    rule, resource = requests.normalise_pattern(nature, rule), requests.normalise_target(nature, resource)
    assert [requests.matches(rule, resource, generous=each) for each in (False, True)] == [allowed, caught]


@pytest.mark.parametrize(
    "text",
    [
        *(
            f'[deny]\nrequest = ["{rule}"]'
            for rule in (
                "h/a",
                "GET h",
                "DELET h/a",
                "GET https://h/a",
                "GET h/a?b",
                "GET h/a#b",
                "QUERY h/api",
            )
        ),
        '[deny]\nrequest = ["GET @package-indexes/**"]',
        '[deny]\npush = ["h main"]',
        '[deny]\npush = ["h/r a..b"]',
        '[grant]\npush = ["h/r"]',
        '[allow]\nlogin = ["maven"]',
        '[grant]\nrequest = ["GET h/*"]',
    ],
)
def test_a_rule_that_could_not_be_enforced_is_an_error(under, text):
    with pytest.raises(UsageError, match=r"policy\.toml:4"):
        under("dev", text)


@pytest.mark.parametrize(
    ("text", "found", "headers"),
    [
        *((f"GET {path}", None, ()) for path in ("a", "/a\\b", "/%zz", "/a/..;/b", "/%252e%252e/b", "/a%00")),
        ("GET /" + "a" * 8192, None, ()),
        ("delete /a", None, ()),
        ("QUERY /graphql", [], ()),
        ("POST /a?b&_method=DELETE", None, ()),
        ("POST /a", None, ["X_HTTP_Method_Override"]),
        ("POST /r/git-receive-pack", None, ()),
        ("POST /r/git-receive-pack", ["refs/heads/agent/../main"], ()),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_a_server_could_take_for_another_request_is_refused(text, found, headers):
    with pytest.raises(ValueError, match=r"\.$"):
        needs(text, found, headers)


def test_no_server_reads_an_allowed_path_as_outside_its_rule_or_a_denied_one_as_free():
    pieces = [
        "/",
        "/",
        "/",
        "a",
        "A",
        "b",
        ".",
        "..",
        "%2e",
        "%2F",
        "%5c",
        "%252f",
        ";",
        "%61",
        "%",
        "%20",
        "é",
    ]
    servers = [str, unquote, lambda p: unquote(unquote(p)).replace("\\", "/").lower()]
    chance, allowed = random.Random(17), 0
    for _ in range(6000):
        try:
            path = url_paths.normalise(chance.choice(["/", "/a/"]) + "".join(chance.choices(pieces, k=6)))
        except ValueError:
            continue
        assert url_paths.normalise(path) == path
        inside = [f"{posixpath.normpath('/x' + server(path))}/".startswith("/x/a/") for server in servers]
        allowed += url_paths.allows("/a/**", path)
        assert all(inside) >= url_paths.allows("/a/**", path), path
        assert any(inside) <= url_paths.catches("/a/**", path), path
    assert allowed > 1000


def test_what_no_rule_speaks_of_goes_by_the_hosts_leave(under):
    deny = '[deny]\nrequest = ["DELETE h.test/**"]\n'
    assert rulings(under("dev"), "DELETE /a") == ("ask", ["network"])
    assert rulings(judged := under("dev", deny), "GET /a") == ("ask", ["network"])
    assert rulings(judged, "GET /a", host="other.test:443") == ("ask", ["network"])
    judged = under("dev", deny + '[allow]\nnetwork = ["h.test"]')
    assert [rulings(judged, f"{method} /a")[0] for method in ("PUT", "DELETE")] == ["allow", "deny"]
    assert rulings(judged, "GET /a", headers=["Upgrade"]) == ("ask", ["request"])
    judged = under("dev", '[allow]\nrequest = ["GET h.test/**"]')
    assert [rulings(judged, f"{m} /a") for m in ("GET", "PUT")] == [
        ("allow", ["request"]),
        ("ask", ["request"]),
    ]
    assert judged.use("network", "h.test:443").verdict == "ask"
    for verdict in ("deny", "ask"):
        judged = under("dev", f'[allow]\nrequest = ["GET h.test/**"]\n[{verdict}]\nnetwork = ["*.test"]')
        assert rulings(judged, "GET /a") == (verdict, ["network"])


def test_a_body_that_could_not_be_read_needs_the_most(under):
    judged = under("ci", '[allow]\nrequest = ["GET h.test/**", "QUERY h.test/graphql"]')
    for text in ("POST /graphql", "GET /graphql?query=x", "POST /r/git-upload-pack"):
        assert [rulings(judged, text, found)[0] for found in ([], None)] == ["allow", "deny"]
    assert rulings(judged, "GET /graphql?query=x", ["addStar"])[0] == "deny"


def test_leave_to_push_covers_the_requests_that_carry_it(under):
    judged = under("ci", '[allow]\npush = ["h.test/r agent/*"]\n[ask]\npush = ["h.test/r main"]')
    for text in ("GET /r.git/info/refs?service=git-receive-pack", "PUT /r.git/info/lfs/objects/" + "0" * 64):
        assert [rulings(judged, each)[0] for each in (text, text.replace("/r.", "/s."))] == ["allow", "deny"]
    refs = [[], ["refs/heads/agent/a"], ["refs/heads/main"], ["refs/heads/agent/a", "refs/heads/b"]]
    decided = [rulings(judged, "POST /r.git/git-receive-pack", each)[0] for each in refs]
    assert decided == ["allow", "allow", "ask", "deny"]


def test_a_grant_answers_one_request_or_push(under):
    judged = under("dev", '[allow]\nrequest = ["GET h.test/a"]')
    pushing = Request("tool", needs("POST /r/git-receive-pack", ["refs/heads/main"]))
    scopes = (*judged.use("request", "PUT h.test:443/%2A").scopes, *judged.request(pushing).scopes)
    judged = under("dev", write_table(scopes))
    assert (judged.policy.granted.scopes, judged.request(pushing).verdict) == (scopes, "allow")
    assert [rulings(judged, each)[0] for each in ("PUT /*", "PUT /b")] == ["allow", "ask"]
    assert judged.policy.requests.reachable == ["h.test:443"]


def test_another_port_of_a_judged_host_must_be_named(under):
    rules = '[deny]\npush = ["h.test/r main"]\n[allow]\nnetwork = ["*:*", "h.test:2222"]'
    judged = under("dev", rules)
    hosts = ("h.test:443", "h.test:22", "h.test:2222", "other.test:22")
    assert [judged.use("network", each).verdict for each in hosts] == ["allow", "ask", "allow", "allow"]
    for verdict, waived in (("allow", ("network",)), ("ask", ()), ("deny", ())):
        assert under("dev", f'waive = ["network"]\n[{verdict}]\npush = ["h.test/r"]').policy.waive == waived


def test_a_rule_that_never_matters_is_found(under):
    rules = '[deny]\nrequest = ["* h.test/**"]\n[allow]\nrequest = ["GET h.test/a"]\npush = ["h.test/r"]'
    [warning] = lint(under("dev", rules).policy, [])
    assert "`GET h.test/a` never matters" in warning
    assert under("dev").policy.matching(Facet("push", "h.test:443/r main")) == []


def test_a_login_needs_a_rule_and_a_grant_answers_only_an_ask(under):
    assert under("dev", '[grant]\nlogin = ["npm"]').policy.logins == []
    judged = under("ci", '[deny]\nlogin = ["gh"]\n[ask]\nlogin = ["git"]\n[allow]\nlogin = ["*"]')
    assert [judged.use("login", each).verdict for each in ("npm", "git", "gh")] == ["allow", "ask", "deny"]
    assert judged.policy.logins == ["npm", "pip", "uv", "cargo", "git"]
    granted = write_table(judged.use("login", "git").scopes)
    assert under("ci", f'[ask]\nlogin = ["git"]\n{granted}').use("login", "git").verdict == "allow"

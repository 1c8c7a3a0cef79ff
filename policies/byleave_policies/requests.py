"""Requests and pushes, as rules write them (patterns) and as facets name them (resources).

A resource is a pattern with a port and no wildcard: `GET example.com:443/a` or `example.com:443/repo main`.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from byleave_policies import hosts, url_paths
from byleave_policies.model import Facet, Nature

Kind = Literal["push", "fetch", "graphql", ""]
"""What a request's body must be searched for."""

FOUND_HEADER = "Byleave-Found"
"""In which the inspector tells the broker of that, as JSON."""
MAX_FOUND = 1000
"""Of the refs in a push, or the fields of a mutation."""

_METHODS = (
    *("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PROPFIND", "PROPPATCH", "MKCOL"),
    *("COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE"),
)
_SENT_AS = {"FETCH": ("GET", "POST"), "QUERY": ("POST",), "MUTATION": ("POST",), "UPGRADE": ()}
"""Our own methods, for what the real one does not tell, and the rules that cover them too."""
_REROUTING = re.compile(r"x.(http.)?method(.override)?|x.(original|rewrite).ur[il]").fullmatch
_FIELD = re.compile(r"[\w*]{1,200}", re.A).fullmatch
_REF = re.compile(r":?(?!.*(?:\.\.|//|/$))[^\x00-\x20\x7f~^:?[\\]{1,500}").fullmatch
_LFS = r"info/lfs/(?:objects/batch|(?:locks/)?verify|objects/[0-9a-f]{64}(?:/[0-9]+)?)"
_CARRIER = re.compile(
    rf"GET [^/]+(/.+)/info/refs|POST [^/]+(/.+)/git-receive-pack|(?:POST|PUT) [^/]+(/.+)/{_LFS}"
).fullmatch


class Parts(NamedTuple):
    method: str
    """Empty for a push."""
    host: str
    path: str
    detail: str
    """A mutation's field, or a push's ref."""


def parts(text: str) -> Parts:
    """Of a normalised pattern or resource."""
    first, _, second = text.partition(" ")
    if "/" in first:
        method, place, detail = "", first, second
    else:
        method, (place, _, detail) = first, second.partition("#")
    host, _, path = place.partition("/")
    return Parts(method, host, f"/{path}", detail)


def normalise_pattern(nature: Nature, text: str) -> str:
    """The one spelling of a pattern. Raises ValueError with a suggestion."""
    words = text.split()
    return _request_pattern(words) if nature == "request" else _push_pattern(words)


def normalise_target(nature: Nature, text: str) -> str:
    """The resource of one request or push. With no port, it is for 443. Raises ValueError."""
    if "*" in (pattern := normalise_pattern(nature, text)):
        raise ValueError(f"{text[:80]} is a pattern. Name one {nature}.")
    _, host, _, detail = parts(pattern)
    if nature == "push" and not detail:
        raise ValueError('Name the branch too, as in "github.com/acme/app main".')
    return pattern.replace(f"{host}/", f"{hosts.normalise_target(host)[-1]}/", 1)


def _request_pattern(words: Sequence[str]) -> str:
    if len(words) != 2 or "/" not in words[1]:
        raise ValueError('Write a method, then a host and a path, as in "GET api.github.com/repos/acme/**".')
    method, (place, marked, field) = words[0].upper(), words[1].partition("#")
    if method not in ("*", *_METHODS, *_SENT_AS):
        raise ValueError(f"{method[:20]} is not a method. Use one such as GET or MUTATION, or * for all.")
    host, path = _place(place)
    if marked and not (method == "MUTATION" and _FIELD(field)):
        raise ValueError('Only a mutation has a field, as in "MUTATION api.github.com/graphql#addComment".')
    if method in ("QUERY", "MUTATION") and not (path.endswith("*") or kind(method, path) == "graphql"):
        raise ValueError("GraphQL is recognised only at a path that ends in /graphql. Use POST for another.")
    return f"{method} {host}{path}{marked}{field}"


def _push_pattern(words: Sequence[str]) -> str:
    if len(words) not in (1, 2) or "/" not in words[0] or not all(map(_REF, words[1:])):
        raise ValueError('Write a repository, then a branch, as in "github.com/acme/app agent/*".')
    host, path = _place(words[0])
    return " ".join([host + _repository(path), *map(_short_ref, words[1:])])


def _place(text: str) -> tuple[str, str]:
    if "://" in text or "?" in text:
        raise ValueError("Name only a host and a path, with no scheme. A query is not judged.")
    host, _, path = text.partition("/")
    if (host := hosts.normalise_pattern(host)) == hosts.PACKAGE_INDEXES:
        raise ValueError("Name a host here, not a group.")
    return host, url_paths.normalise(f"/{path}")


def _repository(path: str) -> str:
    return re.sub(r"(?i)/?\.git$", "", path.rstrip("/")) or "/"


def _short_ref(ref: str) -> str:
    return re.sub(r"^(:?)refs/heads/(?!refs/)", r"\1", ref)


def _long_ref(ref: str) -> str:
    return name if (name := ref.removeprefix(":")).startswith("refs/") else f"refs/heads/{name}"


def matches(pattern: str, resource: str, *, generous: bool) -> bool:
    """Hosts aside. A deny or an ask is `generous`: it takes any doubt for a match."""
    rule, asked = parts(pattern), parts(resource)
    path = asked.path
    if asked.method:
        fits = _method_fits(rule, asked, generous)
    else:
        fits = _ref_fits(rule.detail, asked.detail, generous)
        path = _repository("/" + "/".join(url_paths.loosely(path))) if generous else path
    on_path = url_paths.catches if generous else url_paths.allows
    return fits and (on_path(rule.path, asked.path) or on_path(rule.path, path))


def _method_fits(rule: Parts, asked: Parts, generous: bool) -> bool:
    if rule.method == "*":
        return generous or asked.method != "UPGRADE"
    if rule.method != asked.method:
        return rule.method in _SENT_AS.get(asked.method, ("GET",) if asked.method == "HEAD" else ())
    if rule.detail and not asked.detail:
        return generous  # A mutation that could not be read may have any field.
    return url_paths.fits(rule.detail or "*", asked.detail)


def _ref_fits(glob: str, ref: str, generous: bool) -> bool:
    """As in git, a colon before a ref deletes it. An allow must say so."""
    if glob.startswith(":") != ref.startswith(":") and not (generous and ref.startswith(":")):
        return False
    fold = str.casefold if generous else str
    return url_paths.fits(fold(_long_ref(glob or "refs/*")), fold(_long_ref(ref)))


def carries_push(request: str, push: str) -> bool:
    """Whether a request is one that git or Git LFS makes for a push to the repository of a pattern."""
    found = _CARRIER(request)
    return bool(found and url_paths.allows(parts(push).path, _repository(found[found.lastindex or 0])))


def kind(method: str, path: str) -> Kind:
    *_, before, last = ["", "", *url_paths.loosely(path)]
    if last in ("graphql", "graphql.json", "graphql.php"):
        return "graphql"
    if last.startswith("git-receive-pack") and method not in ("GET", "HEAD"):
        return "push"
    fetches = last == "git-upload-pack" or (before, last) == ("objects", "batch")
    return "fetch" if fetches and method == "POST" else ""


class Head(NamedTuple):
    """A request, as far as it is judged."""

    method: str
    host: str
    """With its port."""
    path: str
    """Normalised."""
    query: str
    header_names: Iterable[str]
    found: Sequence[str] | None
    """In its body, by its `kind`: the refs, the fields that it mutates, or nothing. None if unknown."""


def facets(head: Head) -> tuple[Facet, ...]:
    """All that a request needs. Raises ValueError if a server could take it for another."""
    method, found, names = head.method, head.found, {name.lower() for name in head.header_names}
    if method not in _METHODS:
        raise ValueError(f"The method {method[:20]} is not one that rules can name.")
    if any(map(_REROUTING, names)) or re.search(r"(?i)(^|[?&;])(_|%5f)method=", head.query):
        raise ValueError("The request names a second method or path, in a header or as `_method`.")
    place, its_kind = head.host + head.path.replace("*", "%2A"), kind(method, head.path)
    sent, pushes = [f"{method} {place}"], []
    if its_kind == "push":
        if found is None or len(found) > MAX_FOUND or not all(_REF(ref) and "*" not in ref for ref in found):
            raise ValueError(f"The push is signed, packed, malformed or has more than {MAX_FOUND:,} refs.")
        repository = head.host + _repository(place[len(head.host) :].rstrip("/").rpartition("/")[0])
        pushes = [Facet("push", f"{repository} {_short_ref(ref)}") for ref in found]
    elif its_kind == "fetch" and found is not None:
        sent = [f"FETCH {place}"]
    elif its_kind == "graphql":
        known = found is not None and all(map(_FIELD, found))
        fields = [f"#{field}" for field in found or ()] if known else [""]
        mutations = [f"MUTATION {place}{field}" for field in fields]
        sent = (mutations or [f"QUERY {place}"]) if method == "POST" else sent + mutations
    if "upgrade" in names:
        sent.append(f"UPGRADE {place}")
    return tuple(dict.fromkeys([*(Facet("request", each) for each in sent), *pushes]))

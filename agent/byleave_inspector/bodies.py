"""Finds what a request's body would do: the refs that it pushes, or the fields that it mutates.

None means that this is not known for sure, and policy then assumes the worst.
"""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

import h11
from graphql import GraphQLError, language

from byleave_policies import requests, url_paths

MAX_SEARCHED = 1 << 20
MAX_TOKENS = 50_000

_TARGET = re.compile(r"(?:https?://[^/?#]*)?([^?]*)\??(.*)", re.I)
_OBJECT = rb"(?:[0-9a-f]{40}|[0-9a-f]{64})"
_COMMAND = re.compile(rb"%b (%b) (refs/[^\0\n ]+)(?:\0[^\0\n]*)?\n?" % (_OBJECT, _OBJECT)).fullmatch
_SHALLOW = re.compile(rb"shallow %b\n?" % _OBJECT).fullmatch
_FETCH = re.compile(rb"0000|[0-9a-f]{4}(?:want %b|command=(?:ls-refs|fetch|bundle-uri))" % _OBJECT).match
_NAMES_A_QUERY = re.compile(r"(?i)query|operation|extensions|doc|hash|id\b").search
_MEDIA = re.compile(rb"""([\w/+.-]*)(?:; ?charset="?utf-8"?)?""").fullmatch


def kind_of(request: h11.Request) -> requests.Kind:
    try:
        return requests.kind(request.method.decode(), url_paths.normalise(_split(request)[0]))
    except ValueError:
        return ""


def _split(request: h11.Request) -> tuple[str, str]:
    found = _TARGET.match(request.target.decode("latin-1"))
    return (found[1], found[2]) if found else ("", "")


def search(request: h11.Request, body: bytes, whole: bool) -> list[str] | None:
    """`body` is only the start of it, unless it is `whole`."""
    kind, query = kind_of(request), _split(request)[1]
    media, packing, dropped = (
        b",".join(value.lower() for key, value in request.headers if key == name)
        for name in (b"content-type", b"content-encoding", b"connection")
    )
    if b"content-" in dropped:  # The server would not get the headers that say how to read it.
        return None
    try:
        if kind == "fetch":
            return [] if not query and _only_fetches(media, packing, body) else None
        if packing:
            return None
        if kind == "push":
            found = list(_refs(body))
        else:
            found = sorted({name for text in _queries(media, query, body, whole) for name in _mutated(text)})
    except (ValueError, RecursionError, GraphQLError, zlib.error):
        return None
    return found if len(found) <= requests.MAX_FOUND and sum(map(len, found)) <= 1 << 17 else None


def _refs(body: bytes) -> Iterator[str]:
    """Each that a push updates, after a colon if it deletes it. See git's gitprotocol-pack(5)."""
    at = 0
    while (length := body[at : at + 4]) != b"0000":
        if not re.fullmatch(rb"[0-9a-f]{4}", length) or not at + 4 < (end := at + int(length, 16)) <= len(
            body
        ):
            raise ValueError("The list of refs has no end.")
        line, at = body[at + 4 : end], end
        if command := _COMMAND(line):
            yield ("" if command[1].strip(b"0") else ":") + command[2].decode()
        elif not _SHALLOW(line):
            raise ValueError("A line is not a command.")


def _only_fetches(media: bytes, packing: bytes, body: bytes) -> bool:
    if media == b"application/x-git-upload-pack-request" and packing in (b"", b"gzip"):
        return bool(
            _FETCH(zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, 100) if packing else body)
        )
    if packing or not media.startswith(b"application/vnd.git-lfs+json"):
        return False
    batch = _json(body)
    known = {"operation", "objects", "transfers", "ref", "hash_algo"}
    return isinstance(batch, dict) and batch.keys() <= known and batch.get("operation") == "download"


def _queries(media: bytes, query: str, body: bytes, whole: bool) -> Iterator[str]:
    """Raises ValueError if a server could take its query from anywhere else, such as a store of them."""
    kind = found[1] if (found := _MEDIA(media)) else None
    if not whole or (query and body) or ";" in query:
        raise ValueError("It is too long, or there are two.")
    if not body:
        # A repository or a package may be called graphql too, and be read with other parameters.
        given = parse_qsl(query, keep_blank_values=True, errors="strict")
        asked = [_unique(given)] if any(_NAMES_A_QUERY(name) for name, _ in given) else []
    elif kind == b"application/graphql":
        asked = [{"query": body.decode()}]
    elif kind == b"application/json" or (
        # As `curl -d` sends JSON. Read as a form, it then has no field of a name that counts.
        kind in (b"", b"application/x-www-form-urlencoded") and not re.search(rb"[&;]", body)
    ):
        asked = batch if isinstance(batch := _json(body), list) else [batch]
    else:
        raise ValueError("It is not JSON.")
    for each in asked:
        if not isinstance(each, dict) or each.keys() - {"query", "variables", "operationName"}:
            raise ValueError("It has an unknown key.")
        if not isinstance(text := each.get("query"), str):
            raise ValueError("It has no query.")
        yield text


def _json(body: bytes) -> Any:
    return json.loads(body.decode(), object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("A key occurs twice.")
    return table


def _mutated(text: str) -> set[str]:
    """The top fields of every mutation in a document, whichever operation the request chooses."""
    waiting: list[language.SelectionSetNode] = []
    fragments: dict[str, list[language.SelectionSetNode]] = defaultdict(list)
    for each in language.parse(text, no_location=True, max_tokens=MAX_TOKENS).definitions:
        if isinstance(each, language.FragmentDefinitionNode):
            fragments[each.name.value].append(each.selection_set)
        elif not isinstance(each, language.OperationDefinitionNode):
            raise ValueError("It defines a schema.")
        elif each.operation is language.OperationType.MUTATION:
            waiting.append(each.selection_set)
    mutates, fields = bool(waiting), set()
    while waiting:
        for selection in waiting.pop().selections:
            if isinstance(selection, language.FieldNode):
                fields.add(selection.name.value)
            elif isinstance(selection, language.InlineFragmentNode):
                waiting.append(selection.selection_set)
            elif isinstance(selection, language.FragmentSpreadNode):
                waiting += fragments.pop(selection.name.value, [])
    if mutates and not fields:
        raise ValueError("A mutation has no field.")
    return fields

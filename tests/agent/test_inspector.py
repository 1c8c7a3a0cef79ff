"""What the inspector makes of a job's bytes. Fuzzing is seeded."""

import gzip
import itertools
import json
import random
from urllib.parse import quote

import h11
import pytest

from byleave_inspector.reading import Reader, Unreadable

OLD, NEW, NONE = b"1" * 40, b"2" * 40, b"0" * 40
JSON = b"Content-Type: application/json\r\n"
FETCH = b"Content-Type: application/x-git-upload-pack-request\r\n"
LFS = b"Content-Type: application/vnd.git-lfs+json; charset=utf-8\r\n"


def post(path, body, headers=b"", *, chunked=False):
    framing = b"Transfer-Encoding: chunked" if chunked else b"Content-Length: %d" % len(body)
    body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if chunked else body
    return b"POST %b HTTP/1.1\r\nHost: h\r\n%b%b\r\n\r\n%b" % (path, headers, framing, body)


def push(*lines, pack=b"PACK", **more):
    listed = b"".join(b"%04x%b" % (len(line) + 4, line) for line in lines)
    return post(b"/r.git/git-receive-pack", listed + b"0000" + pack, **more)


def graphql(query, path=b"/graphql", headers=JSON, **more):
    return post(path, json.dumps({"query": query, **more}).encode(), headers)


def read(data, cuts=()):
    """Each whole request as the broker would see it, or None after a refusal."""
    reader, edges = Reader(), [0, *sorted(cuts), len(data)]
    try:
        written = b"".join(reader.feed(data[a:b])[0] for a, b in itertools.pairwise(edges))
    except Unreadable:
        return None
    seen = []
    while written:
        parser, body = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20), b""
        parser.receive_data(written)
        head = parser.next_event()
        while isinstance(event := parser.next_event(), h11.Data):
            body += event.data
        if event is h11.NEED_DATA:
            break
        [found] = [json.loads(value) for name, value in head.headers if name == b"byleave-found"]
        seen.append((head.method, head.target, found, body))
        written = parser.trailing_data[0]
    return seen


MAIN = b"%b %b refs/heads/main\0 report-status" % (OLD, NEW)
CASES = [
    (
        push(b"shallow " + OLD, MAIN, b"%b %b refs/tags/v\n" % (OLD, NONE)),
        ["refs/heads/main", ":refs/tags/v"],
    ),
    (push(MAIN, chunked=True), ["refs/heads/main"]),
    (push(), []),
    (push(b"push-cert\0 report-status", MAIN), None),
    (push(MAIN, headers=b"Content-Encoding: gzip\r\n"), None),
    (push(MAIN + b"\n" + MAIN), None),
    (post(b"/r/git-receive-pack", b"0004"), None),
    (post(b"/r/git-upload-pack", b"0014command=ls-refs\n0000", FETCH), []),
    (
        post(b"/r/git-upload-pack", gzip.compress(b"0032want " + OLD), FETCH + b"Content-Encoding: gzip\r\n"),
        [],
    ),
    (post(b"/contents/git-upload-pack", b'{"content": "a"}', FETCH), None),
    (post(b"/files/git-upload-pack?content=a", b"0000", FETCH), None),
    (post(b"/r/info/lfs/objects/batch", b'{"operation": "download"}', LFS), []),
    (post(b"/r/info/lfs/objects/batch", b'{"operation": "upload"}', LFS), None),
    (graphql('# mutation { a }\nquery mutation { mutation(a: """ } mutation { b """) }'), []),
    (graphql("query A { a } mutation B { x: b { c } }", operationName="A"), ["b"]),
    (graphql("mutation { ...F } fragment F on M { a ... { b ...F } }"), ["a", "b"]),
    (graphql("mutation { ...Missing }"), None),
    (graphql("{ a" * 2000), None),
    (graphql("{ a }", Query="mutation { b }"), None),
    (graphql("{ a }", extensions={"persistedQuery": {}}), None),
    (graphql("{ a }", path=b"/graphql?query=mutation%7Bb%7D"), None),
    (graphql('{ a(b: "&query=mutation{c}&") }', headers=b""), None),
    (graphql("{ a }", headers=JSON + b"Connection: Content-Type\r\n"), None),
    (graphql("{ a }", headers=b"Content-Type: application/json; charset=utf-16\r\n"), None),
    (post(b"/graphql", b'{"query": "{ a }", "query": "mutation { b }"}', JSON), None),
    (post(b"/api/GraphQL/", b'[{"query": "{ a }"}, {"query": "mutation { b }"}]', JSON), ["b"]),
    (b"GET /graphql?query=%b HTTP/1.1\r\nHost: h\r\n\r\n" % quote("mutation { b }").encode(), ["b"]),
    (b"GET /orgs/graphql?page=2 HTTP/1.1\r\nHost: h\r\n\r\n", []),
    (b"GET /graphql?doc_id=2 HTTP/1.1\r\nHost: h\r\n\r\n", None),
    (post(b"/other", b"a", b"Byleave-Found: []\r\n"), None),
]


@pytest.mark.parametrize(("data", "found"), CASES, ids=range(len(CASES)))
def test_what_is_found_in_a_body(data, found):
    assert read(data)[0][2] == found


def test_only_the_start_of_a_long_body_is_held():
    data, reader = push(MAIN, pack=bytes(8 << 20)), Reader()
    given = [len(reader.feed(data[at : at + (1 << 18)])[0]) for at in range(0, len(data), 1 << 18)]
    assert max(given) < 3 << 19 and sum(given) > len(data)
    assert read(graphql("{ a }" + " " * (1 << 20)))[0][2] is None
    assert read(push(*[MAIN] * 1001))[0][2] is None


def test_two_framings_are_refused():
    assert read(post(b"/a", b"a", b"Content-Length: 1\r\n", chunked=True)) is None


def test_damaged_requests_are_refused_or_read_the_same_however_they_are_split():
    chance, refused = random.Random(17), 0
    for _ in range(2500):
        data = bytearray(b"".join(each[:600] for each, _ in chance.choices(CASES, k=2)))
        for _ in range(chance.randrange(3)):
            at = chance.randrange(len(data))
            noise = chance.choice([b"", b"\r\n", b"\0", b'"', b"{", b"0000", b"%", chance.randbytes(2)])
            data[at : at + chance.randrange(3)] = noise
        whole = read(bytes(data))
        assert whole == read(bytes(data), chance.sample(range(len(data)), 4)), data
        refused += whole is None
        for _, target, found, body in whole or ():
            if target.endswith(b"receive-pack") and found:
                assert all(ref.lstrip(":").encode() in body for ref in found)
    assert 100 < refused < 2000

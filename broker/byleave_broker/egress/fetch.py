"""The broker's own HTTP client, for the web tools. Every hop goes through a gate, as a cell's would."""

import codecs
import zlib
from dataclasses import dataclass, replace
from email.message import Message

import h11
import httpx

from byleave_broker import __version__
from byleave_broker.egress.dial import Dialer
from byleave_broker.egress.gate import Gate, Unreachable
from byleave_broker.egress.http import Headers, Peer, header, without
from byleave_broker.egress.proxy import Route, addressed
from byleave_broker.egress.relay import BROKEN
from byleave_broker.egress.targets import Target

MAX_REDIRECTS = 10
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
"""Codecs of Python's own that a server could name. The first takes quadratic time."""
_USUAL = [
    (b"User-Agent", f"byleave/{__version__}".encode()),
    (b"Accept", b"*/*"),
    (b"Accept-Encoding", b"gzip"),
]


@dataclass(frozen=True)
class WebRequest:
    url: httpx.URL
    method: str = "GET"
    headers: tuple[tuple[bytes, bytes], ...] = ()
    body: bytes | None = None

    @property
    def route(self) -> Route:
        return Route(self.url.scheme, self.url.netloc, self.url.raw_path)

    @property
    def target(self) -> Target:
        return self.route.target

    def all_headers(self) -> Headers:
        usual = without(_USUAL, *(name.lower() for name, _ in self.headers))
        has_body = self.body is not None or self.method in ("POST", "PUT", "PATCH")
        length = [(b"Content-Length", b"%d" % len(self.body or b""))] * has_body
        return [(b"Host", self.url.netloc), *usual, *self.headers, *length, (b"Connection", b"close")]


@dataclass(frozen=True)
class WebResponse:
    url: httpx.URL
    status: int
    reason: str
    headers: Headers
    body: bytes

    @property
    def content_type(self) -> Message:
        message = Message()
        message["Content-Type"] = header(self.headers, b"content-type")[:256].decode("latin-1")
        return message

    @property
    def text(self) -> str:
        try:
            charset = codecs.lookup(self.content_type.get_content_charset("utf-8")).name
            charset = "utf-8" if charset in _NOT_CHARSETS else charset
            return self.body.decode(charset, "replace").removeprefix("\ufeff")
        except (LookupError, ValueError):
            return self.body.decode("utf-8", "replace")


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    """Raises ValueError."""
    try:
        url = base.join(text) if base else httpx.URL(text)
    except httpx.InvalidURL as error:
        raise ValueError(str(error)) from None
    if url.scheme not in ("http", "https"):
        raise ValueError("only http:// and https:// URLs can be fetched")
    if url.userinfo:
        raise ValueError("a URL cannot hold a user or a password; send an Authorization header")
    _ = WebRequest(url).target
    return url


async def fetch(dialer: Dialer, gate: Gate, request: WebRequest, limit: int) -> WebResponse:
    """Follows redirects. `limit` is in MiB, and bounds the body as sent and as unpacked."""
    for _ in range(MAX_REDIRECTS + 1):
        target = request.target
        async with dialer.open(gate, target, await gate.connect(target.resource), request.url.scheme) as line:
            server = Peer(line.stream, h11.CLIENT)
            try:
                start = addressed(line, request.method.encode(), request.route, request.all_headers())
                await server.send(start, h11.Data(request.body or b""), h11.EndOfMessage())
                while not isinstance(head := await server.receive(), h11.Response):
                    if not isinstance(head, h11.InformationalResponse):
                        raise Unreachable(f"{target.resource} gave no HTTP response.")
                location = header(head.headers, b"location")
                if head.status_code not in (301, 302, 303, 307, 308) or not location:
                    body = await _read_body(server, head, limit)
                    reason = head.reason.decode("latin-1")
                    return WebResponse(request.url, head.status_code, reason, head.headers.raw_items(), body)
            except (h11.ProtocolError, zlib.error, *BROKEN) as error:
                why = str(error)[:200] or "the connection broke"
                raise Unreachable(f"{target.resource} gave no valid HTTP response: {why}") from None
        request = _redirected(request, head.status_code, location)
    raise Unreachable(f"There were more redirects than the limit of {MAX_REDIRECTS}.")


def _redirected(request: WebRequest, status: int, location: bytes) -> WebRequest:
    try:
        moved = replace(request, url=parse_url(location.decode(errors="replace"), request.url))
    except ValueError as error:
        raise Unreachable(f"The redirect cannot be followed: {error}.") from None
    if (moved.url.scheme, moved.target) != (request.url.scheme, request.target):
        # Any other header may be a key that was meant for the first host.
        kept = tuple(pair for pair in moved.headers if pair[0].lower() in (b"accept", b"content-type"))
        moved = replace(moved, headers=kept)
    if (status == 303 and request.method != "HEAD") or (status in (301, 302) and request.method == "POST"):
        return replace(moved, method="GET", body=None, headers=tuple(without(moved.headers, b"content-type")))
    return moved


async def _read_body(server: Peer, head: h11.Response, limit: int) -> bytes:
    encoding = header(head.headers, b"content-encoding").lower() or b"identity"
    if encoding not in (b"identity", b"gzip"):
        raise Unreachable(
            f"The response has the encoding {encoding[:40].decode('latin-1')!r}, which is not read."
        )
    most, body, received = limit << 20, bytearray(), 0
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16) if encoding == b"gzip" else None
    while isinstance(event := await server.receive(), h11.Data):
        received += len(event.data)
        body += unpacker.decompress(event.data, most + 1 - len(body)) if unpacker else event.data
        if max(received, len(body)) > most:
            raise Unreachable(f"The response is larger than the limit of {limit} MiB.")
    if unpacker and received and (not unpacker.eof or unpacker.unused_data):
        raise zlib.error("it is not one whole gzip stream")
    return bytes(body)

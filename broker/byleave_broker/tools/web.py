"""The tools that reach the web. The broker makes their connections, and cells handle what comes back."""

from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from byleave_broker.base.errors import UsageError
from byleave_broker.calls.call import Plan
from byleave_broker.calls.tool import Arguments, InvalidCall, Tool
from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.tools import web_jobs, web_search

_OURS = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "proxy-authorization")


def _settable(name: str) -> str:
    if name.lower() in _OURS:
        raise ValueError("this header cannot be set")
    return name


def _upper(method: object) -> object:
    return method.upper() if isinstance(method, str) else method


HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"), AfterValidator(_settable)]
HeaderValue = Annotated[str, Field(pattern=r"^[\t -~]*$", max_length=8192)]
Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"], BeforeValidator(_upper)
]


class UrlArguments(Arguments):
    url: str = Field(min_length=1, max_length=8192)


class FetchArguments(UrlArguments):
    mode: Literal["markdown", "text", "raw"] = Field("markdown", description="How to give an HTML page.")


class RequestArguments(UrlArguments):
    method: Method = "GET"
    headers: dict[HeaderName, HeaderValue] = Field({}, max_length=64)
    body: str | None = Field(None, max_length=5 << 20)


class SaveArguments(UrlArguments):
    destination: str = Field(min_length=1, description="A file that does not exist yet.")


class SearchArguments(Arguments):
    query: str = Field(min_length=1, max_length=1000)
    max_results: int = Field(5, ge=1, le=20)


class FetchUrl(Tool[FetchArguments]):
    read_only = True

    def describe(self, args: FetchArguments, resolver: Resolver) -> Plan:
        return web_jobs.plan(
            self.name,
            web_jobs.web_request(args.url),
            partial(web_jobs.show_page, args.mode),
            serves=resolver.serves,
        )


class HttpRequest(Tool[RequestArguments]):
    def describe(self, args: RequestArguments, resolver: Resolver) -> Plan:
        return web_jobs.plan(
            self.name,
            web_jobs.web_request(args.url, args.method, args.headers, args.body),
            web_jobs.show_response,
            serves=resolver.serves,
        )


class SaveUrl(Tool[SaveArguments]):
    def describe(self, args: SaveArguments, resolver: Resolver) -> Plan:
        saved = resolver("write", resolver.absolute(args.destination))
        return web_jobs.plan(
            self.name,
            web_jobs.web_request(args.url),
            partial(web_jobs.save_file, saved.resource),
            saved,
            serves=resolver.serves,
        )


class WebSearch(Tool[SearchArguments]):
    read_only = True

    def describe(self, args: SearchArguments, resolver: Resolver) -> Plan:
        try:
            engine = web_search.configured_engine()
            request = engine.request(args.query, args.max_results)
        except UsageError as error:
            raise InvalidCall(str(error)) from None
        return web_jobs.plan(self.name, request, partial(web_jobs.show_results, engine, args.max_results))


TOOLS = (
    FetchUrl("fetch_url", "Read a web page, as Markdown unless `mode` says otherwise.", FetchArguments),
    HttpRequest(
        "http_request", "Make one HTTP request. Gives the status, headers and body.", RequestArguments
    ),
    SaveUrl("save_url", "Download a URL to a new file, of at most 20 MiB.", SaveArguments),
    WebSearch("web_search", "Search the web. Gives titles, URLs and excerpts.", SearchArguments),
)

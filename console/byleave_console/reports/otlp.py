"""Sends ledger rows to an OpenTelemetry collector. The ledger is the queue, so no row is ever dropped."""

import functools
import logging
import time
from collections.abc import Callable
from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.records import Reader, Row
from byleave_broker.api.startup import __version__
from byleave_console.reports.wording import Body, records
from byleave_console.terminal.text import warn

MAX_ROWS = 500
MAX_BYTES = 512 << 10
PAUSE_SECS = 1

_OF_SESSION = {
    "repository": "vcs.repository.name",
    "commit": "vcs.ref.head.revision",
    "run": "cicd.pipeline.run.id",
    **{name: f"byleave.{name}" for name in ("ci", "front", "workspace", "task", "preset", "tier")},
}
_OF_ROW = ("tool", "decision", "verdict", "status")


class Collector:
    def __init__(self, url: str, reader: Reader, waits: Callable[[], bool]) -> None:
        """`waits` says whether to go on trying, once the library's own retries are spent."""
        self._reader, self._waits = reader, waits
        self._answer: requests.Response | None = None
        session = requests.Session()
        session.hooks["response"].append(self._note)
        logging.getLogger("opentelemetry").addHandler(logging.NullHandler())  # We say what failed, once.
        self._exporter = OTLPLogExporter(url, session=session)
        self._resource = Resource.create({"service.name": "byleave", "service.version": __version__})
        self._scope = InstrumentationScope("byleave", __version__)
        self._of_session = functools.lru_cache(1024)(self._session_attributes)
        self._batch: list[ReadableLogRecord] = []
        self._size = self.sent = 0

    def add(self, row: Row, body: Body) -> None:
        text = row.parsed()[1]
        if len(self._batch) >= MAX_ROWS or self._size + len(text) > MAX_BYTES:
            self.flush()
        own = {"log.record.uid": row.hash.hex(), "byleave.kind": row.kind, "byleave.call": row.call}
        own |= {f"byleave.{name}": body[name] for name in _OF_ROW if isinstance(body.get(name), str)}
        denied = bool(records(body, "denials")) or "deny" in (body.get("decision"), body.get("verdict"))
        severity = SeverityNumber.WARN if denied else SeverityNumber.INFO
        record = LogRecord(
            timestamp=row.time * 1_000_000,
            severity_number=severity,
            severity_text=severity.name,
            body=text,
            attributes={**self._of_session(row.session), **_as_text(own), "byleave.seq": row.seq},
            event_name=f"byleave.{row.kind}",
        )
        self._batch.append(ReadableLogRecord(record, self._resource, self._scope))
        self._size += len(text)

    def flush(self) -> None:
        """Returns only once the collector has taken every row so far."""
        said = False
        while self._batch:
            waits = self._waits()  # Asked first, so that one whole try follows a signal.
            if not (trouble := self._send()):
                break
            if not (waits and self._may_pass()):
                raise ByleaveError(
                    f"The collector {trouble}. {self.sent:,} row(s) were sent before. The ledger keeps "
                    "them all: export again, with --all if other sessions have begun since."
                )
            if not said:
                warn(f"The collector {trouble}. The rows wait in the ledger until it takes them.")
            said = True
            time.sleep(PAUSE_SECS)
        self.sent += len(self._batch)
        self._batch, self._size = [], 0

    def _send(self) -> str:
        """What went wrong, by the answer itself: the library takes a redirect or a rejection for success."""
        self._answer = None
        self._exporter.export(self._batch)
        return _trouble(self._answer)

    def _note(self, answer: requests.Response, **_: Any) -> None:
        self._answer = answer

    def _may_pass(self) -> bool:
        return self._answer is None or self._answer.status_code == 429 or self._answer.status_code >= 500

    def _session_attributes(self, session: str) -> dict[str, str]:
        uid, body = self._reader.start_row(session)
        labels = given if isinstance(given := body.get("labels"), dict) else {}
        return _as_text(
            {"session.id": uid, "byleave.session": session}
            | {name: body.get(field) for field, name in _OF_SESSION.items()}
            | {f"byleave.label.{key}": value for key, value in labels.items()}
        )


def _trouble(answer: requests.Response | None) -> str:
    if answer is None:
        return "cannot be reached, or its certificate is not trusted"
    if not 200 <= answer.status_code < 300:
        return f"answered {answer.status_code} {answer.reason}"
    if answer.headers.get("Content-Type", "").startswith("text/html"):
        return "answered with a web page, as a login form would"
    try:
        partly = ExportLogsServiceResponse.FromString(answer.content).partial_success
    except DecodeError:
        return ""  # Some answer in JSON, whatever they were sent.
    if partly.rejected_log_records:
        return f"rejected {partly.rejected_log_records} row(s): {partly.error_message[:200]}"
    return ""


def _as_text(attributes: dict[str, Any]) -> dict[str, str]:
    """A path need not be UTF-8, and the protocol's strings must be."""
    given = ((name, str(value)) for name, value in attributes.items() if value is not None)
    return {name: text.encode(errors="backslashreplace").decode() for name, text in given}

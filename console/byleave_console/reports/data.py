"""A report as JSON: the summary, then every entry on a line of its own."""

import json

from byleave_console.reports.summary import Summary
from byleave_console.reports.timeline import Entry
from byleave_console.reports.wording import stamp

VERSION = 1

_encode = json.JSONEncoder(check_circular=False).encode


class Json:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._comma = ""

    def entry(self, entry: Entry) -> str:
        value: dict[str, object] = {
            "kind": entry.kind,
            "session": entry.session,
            "call": entry.call,
            "time": stamp(entry.time),
            "body": entry.body,
        }
        if entry.is_call:
            value |= {
                "status": entry.status,
                "result": entry.result or None,
                "answers": entry.answers,
                "connections": entry.connections,
                "denials": entry.denials,
            }
        comma, self._comma = self._comma, ","
        return f"{comma}\n    {_encode(value)}"

    def around(self) -> tuple[str, str]:
        top = json.dumps({"version": VERSION, **self._summary.to_json()}, indent=2).removesuffix("\n}")
        return f'{top},\n  "timeline": [', "\n  ]\n}\n"

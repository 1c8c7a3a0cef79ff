"""A report as JSON: the summary, then every entry on a line of its own.

Entries are put together by hand around their stored JSON: encoding that again takes half as long as all else.
"""

import json

from byleave_console.reports.summary import Summary
from byleave_console.reports.timeline import Entry
from byleave_console.reports.wording import Body, stamp

VERSION = 1

_encode = json.JSONEncoder(check_circular=False).encode


class Json:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._comma = ""

    def entry(self, entry: Entry) -> str:
        comma, self._comma = self._comma, ","
        call = _encode(entry.call) if entry.call else "null"
        text = (
            f'{comma}\n    {{"kind":{_encode(entry.kind)},"session":{_encode(entry.session)},"call":{call},'
            f'"time":"{stamp(entry.time)}","body":{entry.body_json}'
        )
        if entry.is_call:
            text += (
                f',"status":{_encode(entry.status)},"result":{entry.result_json},"denials":{_list(entry.denials)}'
                f',"answers":{_list(entry.answers)},"connections":{_list(entry.connections)}'
            )
        return text + "}"

    def around(self) -> tuple[str, str]:
        top = json.dumps({"version": VERSION, **self._summary.to_json()}, indent=2).removesuffix("\n}")
        return f'{top},\n  "timeline": [', "\n  ]\n}\n"


def _list(items: list[Body]) -> str:
    return _encode(items) if items else "[]"

"""Telegram's Bot API on loopback. It refuses what the reference of version 10.1 rules out."""

import json
import queue
import threading

from support.origins import Origin

TOKEN = "123456:AAH-test0nlyT0ken_9f8e7d6c5b4a"
USER = 4242
_SHOWING = {"chat_id", "text", "entities", "link_preview_options", "reply_markup"}
_FIELDS = {
    "getUpdates": {"offset", "limit", "timeout", "allowed_updates"},
    "sendMessage": _SHOWING,
    "editMessageText": _SHOWING | {"message_id"},
    "answerCallbackQuery": {"callback_query_id", "text"},
}


class BotApi(Origin):
    """`next(method)` gives the fields of its next call. `failures` are given to the next sendMessage."""

    def __init__(self):
        super().__init__()
        self.pages = {"*": self._serve}
        self.calls, self.failures = {method: queue.Queue() for method in _FIELDS}, []
        self._updates, self._count, self._changed = [], 0, threading.Condition()

    def next(self, method):
        return self.calls[method].get(timeout=60)

    def press(self, data, user=USER):
        sender = {"id": user, "is_bot": False, "first_name": "Ann"}
        self.push(callback_query={"id": f"p{user}", "from": sender, "chat_instance": "1", "data": data})

    def push(self, **update):
        with self._changed:
            self._count += 1
            self._updates.append({"update_id": self._count, **update})
            self._changed.notify_all()

    def _serve(self, request):
        _, bot, method = request.path.split("/")
        fields = json.loads(request.body)
        if bot != f"bot{TOKEN}":
            reply = {"error_code": 401, "description": "Unauthorized"}
        elif problem := _problem(method, fields):
            reply = {"error_code": 400, "description": f"Bad Request: {problem}"}
        elif method == "sendMessage" and self.failures:
            reply = self.failures.pop(0)
        else:
            reply = {"result": self._result(method, fields)}
            self.calls[method].put(fields)
        request.answer(json.dumps({"ok": "result" in reply, **reply}).encode(), reply.get("error_code", 200))

    def _result(self, method, fields):
        if method == "answerCallbackQuery":
            return True
        with self._changed:
            if method == "getUpdates":  # An update is given again until a higher offset confirms it.
                self._updates = [e for e in self._updates if e["update_id"] >= fields.get("offset", 0)]
                self._changed.wait_for(lambda: self._updates, fields.get("timeout", 0))
                return list(self._updates)
            self._count += 1
            number = fields.setdefault("message_id", self._count)
        return {"message_id": number, "date": 1, "chat": {"id": fields["chat_id"], "type": "private"}}


def buttons(message):
    rows = message.get("reply_markup", {}).get("inline_keyboard", [])
    return {button["text"]: button["callback_data"] for row in rows for button in row}


def _problem(method, fields):
    units = len(fields.get("text", "").encode("utf-16-le")) // 2
    if not fields.keys() <= _FIELDS[method]:
        return "unknown field"
    if "chat_id" in _FIELDS[method] and not (fields["chat_id"] == USER and 1 <= units <= 4096):
        return "chat not found, or message is too long"
    if method == "answerCallbackQuery" and units > 200:
        return "text is too long"
    if any(each["offset"] + each["length"] > units for each in fields.get("entities", ())):
        return "entity is out of bounds"
    return (
        ""
        if all(1 <= len(data.encode()) <= 64 for data in buttons(fields).values())
        else "BUTTON_DATA_INVALID"
    )

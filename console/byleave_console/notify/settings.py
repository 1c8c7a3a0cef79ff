"""`[notify]` in the person's config. No message here repeats a value, since most are secrets."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationError

from byleave_broker.api.config import config
from byleave_broker.api.errors import UsageError

Event = Literal["question", "task", "budget"]
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _token(text: str) -> str:
    if not re.fullmatch(r"\d+:[\w-]+", token := config.expand(text).strip(), re.ASCII):
        raise ValueError("it is not a bot's token, which has digits, a colon and letters")
    return token


def _server(text: str) -> str:
    url = urlsplit(text)
    is_private = url.scheme == "https" or (url.scheme == "http" and url.hostname in _LOOPBACK)
    if is_private and url.hostname and url.port != 0 and text.isprintable():
        return text.rstrip("/")
    raise ValueError("it must be an https URL, or http on loopback")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


class Telegram(config.Table):
    token: Annotated[str, AfterValidator(_token), Field(repr=False)]
    user: PositiveInt | None = None
    """A group's id is negative."""
    diffs: bool = False
    wait_secs: Annotated[float, Field(gt=0, le=7 * 86400)] = 600
    """How long a session with no terminal waits for a press."""
    base_url: Annotated[str, AfterValidator(_server)] = "https://api.telegram.org"


class Settings(config.Table):
    apprise: Annotated[list[Annotated[str, AfterValidator(config.expand)]], BeforeValidator(_as_list)] = (
        Field([], repr=False)
    )
    events: Annotated[list[Event], BeforeValidator(_as_list)] = Field(["question", "task", "budget"])
    delay_secs: Annotated[float, Field(ge=0, le=86400)] = 15
    telegram: Telegram | None = None


def load() -> Settings:
    try:
        settings = Settings.model_validate(config.load_config().notify)
    except ValidationError as error:
        fault = error.errors()[0]
        known = (Telegram if len(fault["loc"]) > 1 else Settings).model_fields
        problem = fault["msg"].removeprefix("Value error, ")
        problem = (
            f"No such key. There are {', '.join(known)}" if fault["type"] == "extra_forbidden" else problem
        )
        key = config.spell(("notify", *map(str, fault["loc"])))
        raise UsageError(f"{config.config_file()}: {key}: {problem}.") from None
    if not (settings.apprise or settings.telegram):
        raise UsageError(
            "Notifications are off. Set notify.apprise or notify.telegram.token with `byleave config set`."
        )
    return settings

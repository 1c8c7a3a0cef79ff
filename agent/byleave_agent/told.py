"""All that the broker tells the agent. What the agent may send is in `byleave/_agent_protocol.py`."""

from typing import Any, Literal

from byleave._agent_protocol import Hold, Shape
from byleave.conversation import Assistant, Image, Message


class Standing(Shape, frozen=True):
    """How often anyone has changed the workspace so far, and what the person has waived for now."""

    changes: int = 0
    waived: tuple[Hold, ...] = ()


class SkillFiles(Shape, frozen=True):
    """The texts of a skill's SKILL.md and duties.toml, which the agent parses."""

    folder: str
    text: str
    duties: str = ""
    is_persons: bool = False


class ListSkills(Shape, frozen=True):
    """Sent in the place of `Begin`, to an agent that has only this to do."""

    skills: tuple[SkillFiles, ...]
    disabled: tuple[str, ...]


class Briefing(Shape, frozen=True):
    """What the agent writes its system prompt from."""

    workspace: str
    date: str
    instructions: str = ""
    skills: tuple[SkillFiles, ...] = ()
    notes: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    role: str = ""
    """Of a worker."""
    task: str = ""
    original: str = ""
    """In a task: the path of the person's own folder."""
    added: tuple[str, ...] = ()
    """The further folders that have the workspace's rules."""
    disabled_skills: tuple[str, ...] = ()


class OfferedTool(Shape, frozen=True):
    name: str
    description: str
    schema: str
    """As JSON."""
    group: str = ""
    read_only: bool = False
    policy_name: str = ""
    """As rules spell it, such as `mcp:my-tracker:close`."""


class ModelSetup(Shape, frozen=True):
    """What the agent needs to know of the endpoint, to write requests and to word errors."""

    provider: str
    model: str
    host: str
    is_vendor: bool
    has_key: bool
    output_limit: int
    """The most tokens that a request must ask for, or 0 to name no limit."""
    thinking: bool
    retries: int
    context_setting: str
    """The config's key for the size of the model's context."""
    protocols: tuple[str, ...]
    """Those that a request may be in. The first is tried first."""


class ListModels(Shape, frozen=True):
    """Sent in the place of `Begin`, to an agent that has only this to do."""

    endpoint: ModelSetup


class Begin(Shape, frozen=True):
    """Sent once. The agent's own start-up is over, and this is the conversation so far."""

    briefing: Briefing
    history: tuple[Message, ...]
    tools: tuple[OfferedTool | str, ...]
    """A built-in one is only named: see `built_in_tools.py`."""
    state: str = ""


class Turn(Shape, frozen=True):
    """Answer `prompt`, or with none, compact. `room` is how many tokens a request may take."""

    prompt: tuple[str | Image, ...] | None
    room: int
    endpoint: ModelSetup


class Response(Shape, frozen=True):
    """The head of the provider's response to a `Send`."""

    status: int
    is_events: bool
    retry_after: str
    now: float
    """The time, since the agent may be unable to read a clock."""


class NoResponse(Shape, frozen=True):
    reason: str
    kind: Literal["transient", "lasting", "too_long"]


class Body(Shape, frozen=True):
    """Follows a `Response`, and answers a `Read`: the next bytes as Latin-1, or why there are no more."""

    data: str = ""
    end: Literal["", "whole", "cut", "too_long"] = ""


class Reply(Shape, frozen=True):
    """The answer to a `Parsed`, with its message masked. The conversation goes on from this."""

    message: Assistant | None
    tokens: int
    """The size of the request and this reply together. 0 if the provider did not say."""
    standing: Standing = Standing()


class Outcomes(Shape, frozen=True):
    """A result in JSON for each order of a `Run`, and what the person typed meanwhile."""

    results: tuple[dict[str, Any], ...]
    interjections: tuple[str, ...]
    standing: Standing


class Halt(Shape, frozen=True):
    """The turn must end now. If this answers a `Run`, each order that was begun has its result."""

    results: tuple[dict[str, Any] | None, ...] = ()


Told = ListSkills | ListModels | Begin | Turn | Response | NoResponse | Body | Reply | Outcomes | Halt

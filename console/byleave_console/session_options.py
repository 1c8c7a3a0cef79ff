"""What every command that opens a session shares: its options, its approver and its exit status.

Nothing slow is imported until the executor and the settings reader have been started, so that all three
work side by side.
"""

import functools
import gc
import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from msgspec.structs import replace

from byleave_broker.api import errors
from byleave_broker.api.startup import Child, start_executor, start_reader
from byleave_broker.api.workspace import Options
from byleave_console import policy_options
from byleave_console.labels import label_option
from byleave_console.terminal.text import warn
from byleave_console.workspace_option import workspace_option

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Approver, Session

_OPTIONS = (
    workspace_option,
    policy_options.policy(),
    click.option("--task", metavar="NAME", help="Work unasked in a private copy, made on first use."),
    click.option(
        "--add-dir",
        "add_dirs",
        metavar="DIR",
        multiple=True,
        help="One more folder with a workspace's rules; read-only in a task. May be repeated.",
    ),
    click.option(
        "--headless", is_flag=True, help="Never ask: deny whatever needs an answer. Implied with no terminal."
    ),
    click.option("--denials-ok", is_flag=True, help="Do not exit 77 for a denial in a headless session."),
    policy_options.single(
        "--pass", "pass_file", metavar="FILE", help="Allow exactly what this pass file lists, without asking."
    ),
    policy_options.single(
        "--from-ref", metavar="REF", help="Read the policy and the pass from this git revision."
    ),
    policy_options.waive,
    label_option,
    click.option("--keep-shell", is_flag=True, help="Let bash keep its folder and variables between calls."),
)


def session_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options of a session, and pass them as one `options` argument."""

    @functools.wraps(command)
    def with_options(**given: Any) -> int:
        options = _take_options(given, click.get_current_context().command_path.split()[1])
        return command(options=options, **given)

    for option in reversed(_OPTIONS):
        option(with_options)
    return with_options


def _take_options(given: dict[str, Any], front: str) -> Options:
    """Take a session's options out of a command's parsed parameters."""
    given |= {"front": front, "hooks": True}
    given.setdefault("keep_shell", False)
    return Options(**{name: given.pop(name) for name in Options.__struct_fields__})


class Wanted(NamedTuple):
    """The session that a command wants, and what it will do there."""

    options: Options
    work: Callable[["Session"], Awaitable[int]]
    approver: "Approver | None"
    terminal: bool
    batch: bool


def run_session(
    options: Options,
    work: Callable[["Session"], Awaitable[int]],
    approver: "Approver | None" = None,
    *,
    terminal: bool = True,
    batch: bool = False,
) -> int:
    """Do `work` in a session, and give the exit status.

    Questions go to `approver`, else to the terminal, else to `byleave approve`. A resident broker does the
    work only after the command has returned, so `run`, `call` and `mcp` must end with this.
    """
    wanted = Wanted(options, work, approver, terminal, batch)
    given = context.obj if (context := click.get_current_context(silent=True)) else None
    if isinstance(given, list):
        given.append(wanted)
        return 0
    if options.task is not None:
        from byleave_console.task_option import in_task

        wanted = wanted._replace(options=in_task(options, make=options.front != "preflight"))
    executor = given if isinstance(given, Child) and options.task is None else start_executor()
    reader = start_reader(wanted.options)
    load_broker(options.front)
    import trio

    from byleave_broker.api.sessions import open_session

    return trio.run(hold_session, wanted, functools.partial(open_session, executor=executor, reader=reader))


def load_broker(front: str = "") -> None:
    """With what `front` is sure to need, which so loads while the reader is still at work."""
    gc.disable()  # Imports make no garbage worth looking for.
    import byleave_broker.api.sessions

    if front == "agent":
        import byleave_broker.api.agents  # noqa: F401
    elif front == "run":
        import byleave_policies.command_rules  # noqa: F401
    gc.freeze()
    gc.enable()


async def hold_session(
    wanted: Wanted, open_session: Callable[[Options, "Approver"], AbstractAsyncContextManager["Session"]]
) -> int:
    from byleave_broker.api.sessions import attached, nobody, remote_approval
    from byleave_broker.api.workspace import find_workspace

    options, work, approver, terminal, batch = wanted
    if options.headless:
        approver = nobody
    elif approver is None:
        from byleave_console.terminal.approver import find_terminal

        approver = found.ask if terminal and (found := find_terminal()) else attached
    alone = approver is attached and not remote_approval.is_attached(find_workspace(options.workspace))
    options = replace(options, headless=approver is nobody or alone)
    async with open_session(options, approver) as session:
        for warning in session.rules.warnings:
            warn(warning)
        status = session.exit_status(await until_signal(functools.partial(_within_budget, work, session)))
        _sum_up(session, status)
    if options.headless and (batch or options.front in ("agent", "validate")):
        warn(f"ledger head {session.ledger.head}")
    return status


async def until_signal(work: Callable[[], Awaitable[int]]) -> int:
    """The status of `work`, or 128+N if signal N cancels it."""
    import trio

    token, scope, status = trio.lowlevel.current_trio_token(), trio.CancelScope(), 0

    def stop(number: int, _: object) -> None:
        nonlocal status
        status = status or 128 + number
        token.run_sync_soon(scope.cancel)

    with ExitStack() as restore, scope:  # Trio's receiver would need a task, which slows a served call.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            restore.callback(signal.signal, number, signal.signal(number, stop))
        status = await work()
    return status


async def _within_budget(work: Callable[["Session"], Awaitable[int]], session: "Session") -> int:
    try:
        # A job is cut at the budget's end and says so. The second more is for whatever else is waiting.
        with session.budget.until_time_is_up(grace=1):
            status = await work(session)
            if session.budget.left("wall_secs") > 0:
                return status
        session.budget.check()
    except* errors.BudgetSpent as group:
        spent = errors.first_of(group)
        session.record("budget", {"name": getattr(spent, "name", ""), "message": str(spent)})
        warn(str(spent))
    return errors.BUDGET


def _sum_up(session: "Session", status: int) -> None:
    """Say on stderr why a session fails, since its results may have gone to a program."""
    from byleave_broker.api.sessions import denials

    if status == errors.DENIED:
        for denial in dict.fromkeys(session.refusals):
            if denial not in session.reported:
                warn(denials.describe(denial))

"""`byleave doctor`: tries the whole set-up for real, and names each mend."""

import textwrap
from collections.abc import Iterator

import click
from msgspec import to_builtins

from byleave_broker.api import errors
from byleave_broker.api.workspace import Options
from byleave_console import policy_options
from byleave_console.doctor.findings import Finding
from byleave_console.terminal.text import one_line, print_json

_COLOURS = {"ok": "green", "weaker": "yellow", "failed": "red"}


@click.command("doctor")
@click.option("--workspace", metavar="DIR", help="The workspace whose policy is checked.")
@policy_options.policy()
@click.option("--full", is_flag=True, help="Also try to break each security promise, on files made for that.")
@click.option("--apparmor", is_flag=True, help="Only print an AppArmor profile for this installation.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    workspace: str | None,
    policy: str | None,
    ceilings: tuple[str, ...],
    full: bool,
    apparmor: bool,
    as_json: bool,
) -> int:
    """Test this host, and report what the sandbox can enforce on it."""
    from byleave_console.doctor import host

    if apparmor:
        click.echo(host.apparmor_profile(), nl=False)
        return 0
    options = Options(workspace, policy, ceilings=ceilings)
    of_workspace, of_host = list(host.of_workspace(options)), list(_of_host(full))
    tier = next((each.detail.partition(":")[0] for each in of_host if each.name == "tier"), None)
    findings = [*of_workspace, *host.of_ceilings(options, tier), *of_host]
    failed = [finding for finding in findings if finding.state == "failed"]
    if as_json:
        print_json({"ok": not failed, "tier": tier, "findings": to_builtins(findings)})
    if not as_json:
        for finding in findings:
            _show(finding, full)
    return 0 if not failed else errors.USAGE if failed[0] in of_workspace else errors.UNAVAILABLE


def _of_host(full: bool) -> Iterator[Finding]:
    import trio

    from byleave_broker.api.agents import examining
    from byleave_console.doctor import canaries, host, promises, trial

    try:
        limits = trial.of_limits()
        yield from host.of_kernel(trio.run(examining.examine_host))
        with canaries.open_canaries() as made:
            yield from trio.run(trial.try_everything, made)
            yield limits
            if full:
                yield from promises.try_promises(made)
    except* (errors.ByleaveError, OSError) as group:
        yield Finding("sandbox", "failed", str(errors.first_of(group)).removesuffix(" See `byleave doctor`."))


def _show(finding: Finding, full: bool) -> None:
    lead = f"promise {finding.promise}, " if full and finding.promise else ""
    text = textwrap.fill(one_line(f"{lead}{finding.name}: {finding.detail}"), 100, subsequent_indent=" " * 8)
    click.echo(click.style(finding.state.ljust(8), fg=_COLOURS[finding.state]) + text)
    if finding.mend:
        click.echo(" " * 8 + one_line(finding.mend))

"""`byleave permissions preflight`: another spelling of `byleave preflight`."""

import click

from byleave_console.commands import preflight

command = click.Group("permissions", [preflight.command], help="Another spelling of `byleave preflight`.")

"""`byleave skill`: install, list, disable and remove the built-in agent's skills."""

import os
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import Options
from byleave_console.session_options import run_session
from byleave_console.terminal.text import one_line, print_json, warn
from byleave_console.workspace_option import workspace_option

if TYPE_CHECKING:
    from byleave._agent_lists import SkillList
    from byleave_broker.api.sessions import Session


@click.group("skill")
def command() -> None:
    """Manage the agent's skills: instructions, with duties that Byleave enforces."""


@command.command("install")
@click.argument("source", metavar="FOLDER|URL|NAME")
@click.option("--path", "subfolder", default=".", metavar="DIR", help="The skill's folder within the source.")
@click.option("--ref", metavar="NAME", help="The branch or tag of a git URL.")
@click.option("--replace", is_flag=True, help="Take the place of an installed skill of the same name.")
@click.option("--yes", is_flag=True, help="Keep it without asking.")
def install(source: str, subfolder: str, ref: str | None, replace: bool, yes: bool) -> int:
    """Show a skill, and keep it for all your workspaces."""
    from byleave_console.skills import installing, sources

    name, files = sources.fetch(source, subfolder, ref)
    skill = installing.examine(name, files)
    if os.path.lexists(target := installing.folder_of(skill.name)) and not replace:
        raise UsageError(f"{skill.name} is installed already. Add --replace to put this one in its place.")
    click.echo("\n".join(installing.shown(skill, files)))
    if not (yes or os.isatty(0)):
        raise UsageError("Nothing was installed, since there is nobody to ask. Add --yes to keep it.")
    if not (yes or click.confirm("Install it?")):
        click.echo("Nothing was installed.")
        return 1
    installing.keep(target, files)
    _set_disabled(skill.name, False)
    click.echo(f"Installed in {one_line(str(target))}")
    return 0


@command.command("list")
@workspace_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_(workspace: str | None, as_json: bool) -> int:
    """List the skills that the agent finds in this workspace, with their duties."""
    from byleave_console.skills.sources import shipped

    found = _found(workspace)
    if as_json:
        print_json([asdict(each) for each in found.skills])
        return 0
    for skill in found.skills:
        click.echo(one_line(f"{skill.name} ({skill.state}, {skill.folder}): {skill.description}"))
        for line in skill.duties:
            click.echo(f"  {one_line(line)}")
    for name in sorted(set(shipped()) - {skill.name for skill in found.skills}):
        click.echo(f"{name} comes with Byleave, and is not installed: byleave skill install {name}")
    return 0


@command.command("disable")
@click.argument("name")
@workspace_option
def disable(name: str, workspace: str | None) -> int:
    """Leave out every skill of this name, in all workspaces."""
    if name not in (names := dict.fromkeys(skill.name for skill in _found(workspace).skills)):
        raise UsageError(f"There is no skill {one_line(name)}. There are: {', '.join(names) or 'none'}.")
    _set_disabled(name, True)
    click.echo(f"Disabled. `byleave skill enable {name}` brings it back.")
    return 0


@command.command("enable")
@click.argument("name")
def enable(name: str) -> int:
    """Use a disabled skill again."""
    if not _set_disabled(name, False):
        raise UsageError(f"{one_line(name)} is not disabled.")
    click.echo("Enabled.")
    return 0


@command.command("remove")
@click.argument("name")
def remove(name: str) -> int:
    """Delete an installed skill."""
    from byleave_console.skills import installing

    if not os.path.lexists(target := installing.folder_of(name)):
        raise UsageError(f"{one_line(name)} is not installed. A skill that lies elsewhere can be disabled.")
    installing.remove(target)
    click.echo("Removed.")
    return 0


def _found(workspace: str | None) -> "SkillList":
    """The workspace's are read in a sandbox, as for the agent."""
    lists: list[SkillList] = []

    async def work(session: "Session") -> int:
        from byleave_broker.api.agents import Library, errands
        from byleave_broker.api.config import load_config

        await (library := Library(session, warn)).load()
        lists.append(await errands.list_skills(library.skills.values(), load_config().disabled_skills))
        return 0

    if run_session(Options(workspace, headless=True, denials_ok=True, front="skill"), work):
        raise click.Abort
    for problem in lists[0].problems:
        warn(one_line(problem))
    return lists[0]


def _set_disabled(name: str, disabled: bool) -> bool:
    """Whether that changed anything."""
    from byleave_broker.api.config import config_editing, load_config

    before = load_config().disabled_skills
    if (name in before) == disabled:
        return False
    after = [*before, name] if disabled else [each for each in before if each != name]
    config_editing.set_values({("disabled_skills",): after or None})
    return True

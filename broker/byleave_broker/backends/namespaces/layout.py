"""Turns a profile's rules into the mounts of a cell."""

from contextlib import ExitStack
from typing import cast

from byleave_broker.backends.namespaces import outbox, overlay_stage
from byleave_broker.base.paths import inside, inside_any
from byleave_broker.sandbox.home import Home, mounts
from byleave_broker.sandbox.profile import Profile
from byleave_executor.protocol import Bind, Layout


def lay_out(profile: Profile, stack: ExitStack) -> tuple[Layout, "list[outbox.Outbox]"]:
    """The folders that are made for this one job go when `stack` closes."""
    scratch, keeps = profile.scratch, profile.scratch_use == "keep"
    outboxes: list[outbox.Outbox] = []
    binds = [Bind(each.source, each.path, each.writable) for each in profile.folders]
    if profile.write_files or profile.empty_home:
        profile, outboxes = outbox.for_one_job(profile, binds, stack)
    binds += [Bind(real, path) for path, real in profile.sockets]
    files = profile.files
    if profile.scratch_use != "none":
        binds += [Bind(real, path) for path, real in mounts(profile)]
    elif not profile.folders:  # Its home is made in the cell, where we cannot write.
        settings = ((profile.home + path[1:], text) for path, text in profile.carried.files.items() if text)
        files += tuple(each for each in settings if not inside_any(each[0], (*profile.read, *profile.write)))
    if profile.cache:
        binds.append(Bind(profile.cache, f"{profile.home}/.cache", writable=True))
    elif profile.scratch_use != "none":
        binds.append(Bind(scratch.cache, f"{profile.home}/.cache", writable=keeps, throwaway=not keeps))
    stage = cast("overlay_stage.OverlayStage | None", profile.stage)
    layout = Layout(
        kind=profile.kind,
        home=profile.home,
        scratch="" if profile.scratch_use == "none" else scratch.folder,
        keep_scratch=keeps,
        network=profile.network,
        read=profile.read,
        write=profile.write,
        binds=tuple(binds),
        devices=profile.devices,
        overlays=stage.overlays(profile.staged_scratch) if stage else (),
        seals=profile.deny_write,
        masks=profile.deny_read,
        stand_ins=profile.stand_ins,
        supervised=profile.written_in_place,
        lock=profile.lock,
        secret_names=profile.secret_names,
        links=profile.links,
        files=files,
        limits=profile.limits,
        temporary=("/tmp", profile.home) if profile.kind == "command" else (),
    )
    return layout, outboxes


def home_of(profile: Profile, layout: Layout) -> Home:
    """A wrapped agent's own home is not for us to write."""
    scratch, bound = profile.scratch, {bind.target: bind.source for bind in layout.binds}
    home = bound.get(profile.home, "") if profile.empty_home else layout.scratch and f"{layout.scratch}/home"
    is_ours = inside(home, scratch.folder)
    return Home(home if is_ours else "", bound.get(f"{profile.home}/.cache", ""), scratch)

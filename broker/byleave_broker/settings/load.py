"""From a front's options to the policy and pass that hold. Sessions and preflights both start here."""

import fnmatch
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from byleave_broker.base.folders import find_workspace
from byleave_broker.base.options import Options
from byleave_broker.base.paths import inside, inside_any, lineage, shown
from byleave_broker.base.task_view import on_host
from byleave_broker.settings import (
    added_folders,
    from_git,
    package_indexes,
    pass_files,
    policy_files,
    tightening,
)
from byleave_broker.settings.findings import TaskPaths
from byleave_broker.settings.policy_files import WORKSPACE_FILE, Stack
from byleave_broker.settings.policy_sources import FaultyPolicy, Seen, Sources, read_file
from byleave_broker.settings.toolchains import find_place, require_project
from byleave_policies.model import Place, Scope
from byleave_policies.policy import Policy

_MODEL_KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")


class Start(Struct, frozen=True):
    """What is found once, and stays for as long as a broker runs."""

    place: Place
    """The person's own folder. No file in a task is ever read as policy."""
    here: str
    ceilings: tuple[str, ...]
    commit: str = ""


class Loaded(Struct, frozen=True):
    """What the next load of the same broker must know of this one."""

    start: Start
    stack: Stack
    sources: dict[str, Seen]
    of_revision: dict[str, Seen]
    """They are kept, so a reload runs no git, and no job can alter the revision's files."""
    passed: tuple[Scope, ...]
    pass_content: bytes | None


class Setup(Struct, frozen=True):
    policy: Policy
    passed: tuple[Scope, ...]
    """What a pass grants to each session."""
    warnings: tuple[str, ...]
    self_granting: tuple[str, ...]
    """More warnings, for a headless session."""
    loaded: Loaded


def load(options: Options, *, even_home: bool = False) -> Setup:
    """In this process, for a command that opens no session.

    `even_home` is for commands that only read the policy, and decide or run no call.
    """
    setup = on_host(lambda: Loader(options, TaskPaths.current()).load(even_home=even_home))
    return replace(setup, warnings=(*setup.warnings, *setup.self_granting)) if options.headless else setup


class Loader:
    """Loads a broker's policy at its start, and again whenever a file has changed. It runs on the host."""

    def __init__(self, options: Options, task: TaskPaths | None = None, start: Start | None = None) -> None:
        self.options, self._task = options, task
        if start is None:
            here = task.started_in if task else os.getcwd()
            place = find_place(task.origin if task else find_workspace(options.workspace))
            start = _with_folders(Start(place, here, options.named_ceilings(here)), options)
        self._start, self._place = start, start.place

    def with_folder(self, folder: str) -> "Loader":
        """The same, with one more added folder. Raises UsageError if that will not do."""
        start = _with_folders(self._start, replace(self.options, add_dirs=(folder,)))
        return Loader(self.options, self._task, start)

    @property
    def _working_place(self) -> Place:
        place, task = self._place, self._task
        if self.options.task is None:
            return place
        return replace(place, workspace=task.root if task else place.workspace, git=(), origin=place)

    def load(self, earlier: Loaded | None = None, preset: str = "", *, even_home: bool = False) -> Setup:
        """`earlier` is what holds so far. `preset` takes the place of the one that the files name."""
        sources = Sources(read_file)
        try:
            return self._load(sources, earlier, preset, even_home)
        except FaultyPolicy as error:
            error.seen = sources.seen
            raise

    def _load(self, sources: Sources, earlier: Loaded | None, preset: str, even_home: bool) -> Setup:
        options, place, start = self.options, self._place, self._start
        revision = None
        if options.from_ref is not None:
            git = from_git.Revision(place.workspace, options.from_ref, start.commit)
            start = replace(start, commit=git.commit)
            revision = Sources(git.read, earlier.of_revision if earlier else None)

        def read_given(path: str) -> bytes:
            if revision and (path in revision or self._leads_through(path, (place.workspace,))):
                return revision.read(path)
            return sources.read(path)

        stack = policy_files.read_stack(place, options.policy, sources.read, read_given if revision else None)
        if options.front != "doctor":  # Its trial runs only our own probes, on canaries, to try the host.
            stack = replace(stack, ceilings=policy_files.read_ceilings(place, start.ceilings, read_given))
        stack = self._with_held_ceilings(self._held(stack, sources, earlier), earlier)
        if place.added:
            stack = added_folders.with_their_rules(
                stack, place, sources.read, earlier.stack if earlier else None
            )
        policy = stack.policy(self._working_place, preset, options.waive, self._find_indexes)
        if not even_home:
            require_project(policy)
        passed: tuple[Scope, ...] = ()
        content = None
        if (path := options.pass_file) is not None:
            content = pass_files.read_pass(path, read_given, may_be_gone=earlier is not None)
            if earlier and content == earlier.pass_content:
                passed = earlier.passed  # Like a session's grants, they outlast a change of the rules.
            elif content is not None:
                passed = pass_files.load_pass(path, content, policy)
            if earlier and self._is_exposed(path):
                passed = tuple(scope for scope in passed if scope in earlier.passed)
        if path is not None and inside_any(os.path.realpath(path), place.own):
            policy.ceiling.answered.add(passed)  # The hook leaves a person's yes there, where no job reaches.
        beyond = dict.fromkeys(policy.ceiling.warnings)
        warnings = (*policy.warnings, *beyond, *_keys_passed(policy), *_of_another_path(self._task))
        loaded = Loaded(start, stack, sources.seen, revision.seen if revision else {}, passed, content)
        return Setup(policy, passed, warnings, tuple(self._self_granting(stack)), loaded)

    def _self_granting(self, stack: Stack) -> Iterator[str]:
        if self.options.from_ref:
            return
        workspace, (*_, chosen) = self._place.workspace, stack.layers.values()
        for given in (*self._start.ceilings, *chosen.paths, *filter(None, [self.options.pass_file])):
            ends = (os.path.realpath(given), os.path.abspath(given))
            if path := next((each for each in ends if inside(each, workspace)), None):
                yield (
                    f"{shown(path, workspace)} is trusted, and lies in the workspace, where a pull request "
                    "could change it. In CI, add --from-ref with the base branch."
                )

    def _find_indexes(self) -> Iterable[str]:
        return package_indexes.package_indexes(self._place.home, os.environ)

    def _held(self, stack: Stack, sources: Sources, earlier: Loaded | None) -> Stack:
        """`stack`, no looser than `earlier` where a job or a checkout could have made the change."""
        place, found, warnings = self._place, dict(stack.layers), list(stack.warnings)
        for start, layer in stack.layers.items():
            # The workspace's own file needs trust to allow anything. The others need it only for a change.
            is_own = start == os.path.join(place.workspace, WORKSPACE_FILE)
            exposed = list(filter(self._is_exposed, layer.paths))
            if not is_own and not exposed:
                continue
            record = str(policy_files.trust_file(place, start))
            with suppress(OSError):
                sources.read(record)
            if earlier is None or (old := earlier.stack.layers.get(start)) is None:
                continue
            altered = any(old.contents.get(path) not in (None, layer.contents[path]) for path in exposed)
            if not (is_own or altered or old.held):
                continue
            trusted = policy_files.is_trusted(place, layer, start, sources.read)
            # Going back to a version that was trusted long ago does not take away the denies added since.
            if trusted and sources.stamp(record) != Sources(read_file, earlier.sources).stamp(record):
                continue
            found[start] = layer = tightening.tightened(old, layer, trusted)
            if layer.held:
                name = shown(start, place.workspace)
                warnings.append(
                    f"{name} changed during this session, so only its stricter rules apply. "
                    f"Read it, then run `byleave policy trust{'' if is_own else f' {name}'}`."
                )
        return replace(stack, layers=found, warnings=tuple(warnings))

    def _with_held_ceilings(self, stack: Stack, earlier: Loaded | None) -> Stack:
        """A ceiling that a job or a checkout could change only tightens, for as long as the broker runs."""
        if earlier is None:
            return stack
        found, warnings = dict(stack.ceilings), list(stack.warnings)
        for start, old in earlier.stack.ceilings.items():
            if start in found and any(map(self._is_exposed, old.paths)):
                paths = list(dict.fromkeys([*old.paths, *found[start].paths]))
                found[start] = replace(tightening.tightened(old, found[start], False), paths=paths)
                if found[start].held:
                    warnings.append(
                        f"The ceiling {shown(start, self._place.workspace)} changed during this session, "
                        "which takes only what that tightens. Start a new session to apply all of it."
                    )
        return replace(stack, ceilings=found, warnings=tuple(warnings))

    def _is_exposed(self, path: str) -> bool:
        """Whether a job or a checkout could change what is read at `path`."""
        return self._leads_through(path, self._place.project)

    def _leads_through(self, path: str, folders: tuple[str, ...]) -> bool:
        if inside_any(path, self._place.own) and inside_any(os.path.realpath(path), self._place.own):
            return False
        return any(inside_any(os.path.realpath(each), folders) for each in lineage(os.path.abspath(path)))


def _with_folders(start: Start, options: Options) -> Start:
    if not options.add_dirs:
        return start
    folders = (*start.place.folders[1:], *options.added_folders(start.here))
    return replace(start, place=added_folders.with_added(start.place, folders))


def _keys_passed(policy: Policy) -> Iterator[str]:
    for document in (each for each in policy.ceiling.documents if each.origin in ("workspace", "chosen")):
        for name in set(_MODEL_KEYS).difference(each.secret_env for each in policy.credentials):
            if os.environ.get(name) and any(
                fnmatch.fnmatchcase(name, p) for p in document.environment.passed
            ):
                yield f"{document.name} passes the model's key {name} into every command."


def _of_another_path(task: TaskPaths | None) -> Iterator[str]:
    if task and task.root != task.origin:
        yield (
            f"This host has no user namespaces, so the task {task.name} has a path of its own: {task.root}. "
            f"Its commands cannot open {task.origin}."
        )

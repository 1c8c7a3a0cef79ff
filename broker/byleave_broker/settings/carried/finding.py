"""Looks up each entry of the table on this host.

Nothing is taken from the workspace or by way of it: a job could lead us to any file.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from byleave_broker.base.paths import NEVER_SHOWN, inside, inside_any, lineage
from byleave_broker.secrets.credential_shapes import is_secret_name
from byleave_broker.settings.carried import formats
from byleave_broker.settings.carried.entries import Download, Entry
from byleave_broker.settings.carried.model import LENT, MAX_BYTES, SHELF, Carried, Offer, Store
from byleave_broker.settings.carried.scrubbing import scrubbed
from byleave_broker.settings.carried.table import fits, matches
from byleave_policies.policy import Policy

_USUAL = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "CARGO_HOME": "~/.cargo",
    "GOPATH": "~/go",
    "GRADLE_USER_HOME": "~/.gradle",
}


def find_carried(table: Mapping[str, Entry], policy: Policy, environ: Mapping[str, str]) -> Carried:
    host, found = Host(policy, environ), Carried()
    for entry in table.values():
        odd = _take_variables(entry, host, found)
        if entry.file:
            found.files[entry.to] = _settings(entry, host, found) + odd
        if entry.downloads:
            _offer(_download(entry, host), found)
        if store := table.get(entry.store):
            theirs = next(filter(None, map(host.expand, store.downloads)), "")
            found.stores[entry.to] = Store(entry.use, entry.store_text, store.to, os.path.normpath(theirs))
        above = filter(os.path.isfile, map(host.expand, entry.above))
        found.above += ((entry.use, path, entry.to) for path in above)
        if entry.login and entry.refusal:
            found.logins.append(entry)
    return found


class Host:
    def __init__(self, policy: Policy, environ: Mapping[str, str]) -> None:
        self._policy, self._place = policy, policy.place
        self._projects = (*self._place.folders, (self._place.origin or self._place).workspace)
        self.environ = environ
        self._upper = {name.upper(): value for name, value in environ.items()}

    def variable(self, name: str) -> str:
        return self._upper.get(name.upper(), "")

    def expand(self, path: str) -> str:
        """Empty if it starts with a variable that is not set."""
        first, slash, rest = path.partition("/")
        if first.startswith("$"):
            if not (folder := self.variable(first[1:]).partition(":")[0] or _USUAL.get(first[1:])):
                return ""
            path = folder + slash + rest
        return self._place.home + path[1:] if path.startswith("~/") else path

    def first(self, paths: Iterable[str]) -> str:
        return next(filter(os.path.exists, map(self.expand, paths)), "")

    def real(self, path: str) -> str:
        """Where `path` leads. Empty if nowhere, or if the person's own rules or a job could have a say."""
        if not os.path.isabs(path) or not os.path.exists(path) or self.passes_the_project(path):
            return ""
        real = os.path.realpath(path)
        rules = (rule for each in {path, real} for rule in self._policy.paths.by_name(each).read)
        is_kept_back = any(r.verdict != "allow" and r.origin not in ("preset", "built-in") for r in rules)
        return "" if is_kept_back or inside_any(real, (*NEVER_SHOWN, *self._place.own)) else real

    def showable(self, path: str) -> str:
        """As `real`, for what cells get whole."""
        real = self.real(path)
        is_too_wide = any(inside(each, real) for each in (*self._projects, self._place.home, "/tmp"))
        is_masked = any(self._policy.guard(each, os.path.isdir(each)) == "mask" for each in lineage(real))
        return "" if is_too_wide or is_masked else real

    def named_in(self, value: str) -> Iterator[str]:
        """The files and folders that the value of a setting names."""
        for word in {value, *value.split()}:
            path = self.expand(re.sub(r"^\$\{?HOME\}?/", "~/", word.strip("\"'").removeprefix("file://")))
            if self.showable(path):
                yield os.path.normpath(path)

    def holds_a_guarded_path(self, folder: str) -> bool:
        return any(inside(each, folder) for each in self._policy.guarded_folders())

    def passes_the_project(self, path: str) -> bool:
        for each in lineage(path):
            real = os.path.join(os.path.realpath(os.path.dirname(each)), os.path.basename(each))
            if inside_any(real, self._projects):
                return True
            if os.path.islink(real) and self.passes_the_project(
                os.path.join(os.path.dirname(real), os.readlink(real))
            ):
                return True
        return False


def _take_variables(entry: Entry, host: Host, found: Carried) -> str:
    """Gives, as lines of the file, those with names that a shell would lose."""
    lines, start = [], len(entry.prefix)
    if entry.chosen_by and host.variable(entry.chosen_by) == os.devnull:
        found.env[entry.chosen_by] = os.devnull
    if not (start or entry.variables):
        return ""
    for name, value in host.environ.items():
        is_a_key = start and name[:start].upper() == entry.prefix and _names_a_key(name[start:], entry)
        if is_a_key and not name.isidentifier() and entry.format == "lines":
            lines.append(f"{name[start:]}={scrubbed(value)}\n")
        elif is_a_key or any(matches(name, each) for each in entry.variables):
            found.env[name] = scrubbed(value)
            found.readable += host.named_in(value) if fits(name[start:], entry.paths) else ()
    return "".join(lines)


def _names_a_key(name: str, entry: Entry) -> bool:
    return fits(name, [key.replace(".", "") for key in entry.keys]) and not is_secret_name(name)


def _settings(entry: Entry, host: Host, found: Carried) -> str:
    tool = entry.commands or rf"\b{entry.name.partition('-')[0]}\b"
    chosen = host.variable(entry.chosen_by) or host.first(entry.file)
    paths = list(filter(os.path.isfile, map(host.real, (*map(host.expand, entry.beneath), chosen))))
    if os.path.isfile(chosen) and not host.real(chosen):
        why = "a rule of the policy covers it, or a job could change it"
        found.problems.append((tool, f"It ran without the settings in {chosen}: {why}."))
    if not paths or chosen == os.devnull:
        return ""
    if entry.text:
        return f"{entry.text}\n"
    sieve = formats.Sieve(entry, host.environ)
    try:
        text = sieve.sift([_read(path) for path in paths])
    except (OSError, ValueError, RecursionError) as error:
        why = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
        found.problems.append((tool, f"It ran without the settings in {' and '.join(paths)}: {why}."))
        return ""
    found.readable += (path for value in sieve.paths for path in host.named_in(value))
    return text


def _read(path: str) -> str:
    if os.path.getsize(path) > MAX_BYTES:
        raise ValueError("it is over 1 MiB")
    with open(path, encoding="utf-8-sig") as file:
        return file.read()


def _download(entry: Entry, host: Host) -> Download:
    folder = host.showable(host.first(entry.downloads))
    if not os.path.isdir(folder) or host.holds_a_guarded_path(folder):
        return Download(entry, "", ())
    shown = [folder] if entry.link and not entry.archives else []
    if entry.shown:
        for pattern in entry.shown.split("/"):
            shown = [path for above in shown for path in _folders_in(above, pattern)]
    return Download(entry, folder, tuple(sorted(shown)))


def _offer(download: Download, found: Carried) -> None:
    entry, folder, shown = download
    found.offers.append(Offer(entry.use, entry.to, entry.name, folder, download))
    if entry.archives and folder:
        found.lent[SHELF] = ""
    found.lent |= {f"{LENT}/{entry.name}{path.removeprefix(folder)}": path for path in shown}


def _folders_in(folder: str, pattern: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as listing:
        for each in listing:
            if re.fullmatch(pattern, each.name) and each.is_dir(follow_symlinks=False):
                yield each.path

"""Finds, reads and stacks the policy files, and keeps the person's trust and saved answers."""

import fcntl
import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from byleave_broker.errors import UsageError
from byleave_broker.folders import config_folder, workspace_key
from byleave_broker.paths import shown
from byleave_broker.secret_files import SecretFiles
from byleave_policies import presets, scopes, source
from byleave_policies.document import parse
from byleave_policies.errors import PolicyError, suggestion
from byleave_policies.model import Place, Scope
from byleave_policies.policy import Policy
from byleave_policies.rules import Document, Origin

WORKSPACE_FILE = "byleave.toml"
MAX_EXTENDS = 16

Read = Callable[[str], bytes]


@dataclass
class Layer:
    """A file and all that it extends, lowest first."""

    preset: str = ""
    documents: list[Document] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    fingerprint: str = ""


def load_policy(place: Place, chosen: str | None, *, read_chosen: Read | None = None) -> Policy:
    """`chosen` is a preset or a file. `read_chosen` reads it and the workspace's own from a revision."""
    own = (str(path) for path in (config_folder() / "policy.toml", saved_file(place)))
    layers = [read_layer(place, path, "user") for path in own if os.path.lexists(path)]
    read = read_chosen or read_file
    last = chosen_layer(place, chosen, read)
    warnings = []
    path = os.path.join(place.workspace, WORKSPACE_FILE)
    exists = os.path.lexists(path)
    if read_chosen and path not in last.paths:  # Else a pull request could delete a deny.
        exists = (kept := _content(read_chosen, path)) is not None
        if kept != _content(read_file, path):
            warnings.append(f"{WORKSPACE_FILE} differs from the revision, so its changes do not count.")
    if exists and path not in last.paths:
        layers.append(layer := read_layer(place, path, "workspace", read))
        if not is_trusted(place, layer):
            layers[-1] = _restricting(layer)
            warnings.append(
                f"{WORKSPACE_FILE} is {'changed' if _trust_file(place).exists() else 'not trusted'}, so only "
                "its denies, asks and lower limits count. Read it, then run `byleave policy trust`."
            )
    layers.append(last)
    preset = next((layer.preset for layer in reversed(layers) if layer.preset), "default")
    documents = [*presets.documents(preset), *(each for layer in layers for each in layer.documents)]
    files = list(dict.fromkeys(path for layer in layers for path in layer.paths))
    return Policy(
        place,
        documents,
        files=files,
        warnings=warnings,
        real=os.path.realpath,
        spares=SecretFiles(place.workspace).spares,
    )


def _content(read: Read, path: str) -> bytes | None:
    """None only for a file that is not there. Reading it as a layer says what else is wrong."""
    try:
        return read(path)
    except FileNotFoundError:
        return None
    except OSError:
        return b""


def chosen_layer(place: Place, chosen: str | None, read: Read | None = None) -> Layer:
    if chosen is None or chosen in presets.NAMES:
        return Layer(chosen or "")
    if _is_name(chosen) and not os.path.isfile(chosen):
        raise UsageError(f"There is no preset or file `{chosen}`. {suggestion(chosen, presets.NAMES)}")
    return read_layer(place, os.path.abspath(os.path.expanduser(chosen)), "chosen", read or read_file)


def _is_name(text: str) -> bool:
    return "/" not in text and "." not in text


def read_file(path: str) -> bytes:
    # A FIFO in a cloned repository must not hang the start.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(0, "it is not a regular file")
        return file.read(source.MAX_BYTES + 1)


def read_layer(place: Place, path: str, origin: Origin, read: Read = read_file) -> Layer:
    layer, digest, blame = Layer(), hashlib.sha256(), ""
    while True:
        if path in layer.paths or len(layer.paths) > MAX_EXTENDS:
            raise UsageError(f"{blame}`extends` goes in a circle, or through more than {MAX_EXTENDS} files.")
        name = shown(path, place.workspace)
        try:
            data = read(path)
            document = parse(source.decode(data, name), name, origin)
        except OSError as error:
            raise UsageError(f"{blame}Cannot read the policy {name}: {error.strerror}.") from None
        except PolicyError as error:
            raise UsageError(str(error)) from None
        digest.update(hashlib.sha256(data).digest())
        layer.documents.insert(0, document)
        layer.paths.insert(0, path)
        extends, blame = document.extends, f"{document.extends_where}: "
        if not extends or extends in presets.NAMES:
            return replace(layer, preset=extends, fingerprint=digest.hexdigest())
        if _is_name(extends):
            raise UsageError(f"{blame}There is no preset `{extends}`. {suggestion(extends, presets.NAMES)}")
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.path.expanduser(extends)))


def _restricting(layer: Layer) -> Layer:
    """The part of a layer that can only take away. An expected denial would hide a failure, so none is."""
    documents = [
        Document(
            each.name,
            each.origin,
            rules=[replace(r, expected=False, trusted=False) for r in each.rules if r.verdict != "allow"],
            limits=each.limits,
            budget=each.budget,
            trusted=False,
        )
        for each in layer.documents
    ]
    return Layer("", documents, layer.paths)


def _trust_file(place: Place) -> Path:
    return config_folder() / "workspaces" / f"{workspace_key(place.workspace)}.trust"


def saved_file(place: Place) -> Path:
    """The person's own policy for this workspace, which holds what they answered "always" to."""
    return _trust_file(place).with_suffix(".toml")


def _trust_record(layer: Layer) -> bytes:
    return f'version = {source.VERSION}\nsha256 = "{layer.fingerprint}"\n'.encode()


def is_trusted(place: Place, layer: Layer) -> bool:
    path = str(_trust_file(place))
    try:
        record = source.read(source.decode(read_file(path), path), path).table()
    except OSError:
        return False
    except PolicyError as error:
        raise UsageError(f"{error} Run `byleave policy trust` again.") from None
    return "sha256" in record and record["sha256"].data == layer.fingerprint


def trust(place: Place, layer: Layer | None) -> None:
    """Trust exactly the bytes that `layer` was read from or, with None, nothing."""
    try:
        if layer is None:
            _trust_file(place).unlink(missing_ok=True)
        else:
            _replace(_trust_file(place), _trust_record(layer))
    except OSError as error:
        raise UsageError(f"Cannot write {_trust_file(place)}: {error.strerror}.") from None


def save_scopes(place: Place, granted: Iterable[Scope]) -> str:
    """Add scopes to the person's own policy for this workspace, keeping what they wrote in it."""
    import tomlkit

    try:
        scopes.require_text(granted := set(granted))
    except PolicyError as error:
        raise UsageError(str(error)) from None
    path = saved_file(place)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            known = read_layer(place, str(path), "user").documents[-1].grants
            text = path.read_text(encoding="utf-8-sig")
        else:
            known, text = [], f"# Your own rules for {source.quote(place.workspace)}.\nversion = 1\n"
        document = tomlkit.parse(text)
        for scope in sorted(granted.difference(known)):
            listed = document.setdefault("grant", tomlkit.table()).setdefault(scope.nature, tomlkit.array())
            listed.multiline(True).append(tomlkit.value(scopes.entry(scope)))
        data = tomlkit.dumps(document).encode()
        if len(data) > source.MAX_BYTES:
            raise UsageError(f"{path} would exceed the limit of 1 MiB. Remove some of its grants.")
        _replace(path, data)
    return str(path)


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)

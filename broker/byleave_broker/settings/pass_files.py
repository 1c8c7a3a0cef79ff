"""Reads the pass that a headless session was given."""

from byleave_broker.base.errors import UsageError
from byleave_broker.settings import policy_files
from byleave_policies.errors import PolicyError
from byleave_policies.load import passes
from byleave_policies.load.toml_source import MAX_BYTES
from byleave_policies.model import Scope
from byleave_policies.policy import Policy


def read_pass(path: str, read: policy_files.Read, *, may_be_gone: bool) -> bytes | None:
    try:
        return read(path)
    except OSError as error:
        if may_be_gone and isinstance(error, FileNotFoundError):
            return None
        raise UsageError(f"Cannot read the pass {path}: {error.strerror}.") from None


def load_pass(path: str, content: bytes, policy: Policy) -> tuple[Scope, ...]:
    if len(content) > MAX_BYTES:
        raise UsageError(f"The pass {path} exceeds the limit of 1 MiB.")
    try:
        return passes.load(content.decode("utf-8-sig"), path, policy)
    except UnicodeDecodeError:
        raise UsageError(f"The pass {path} is not UTF-8.") from None
    except PolicyError as error:
        raise UsageError(str(error)) from None

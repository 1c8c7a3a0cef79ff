"""From a front's options to the policy and pass that hold. Sessions and preflights both start here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from byleave_broker.errors import UsageError
from byleave_broker.folders import find_workspace
from byleave_broker.host import find_place
from byleave_broker.layers import load_policy
from byleave_broker.options import Options
from byleave_broker.paths import inside, shown
from byleave_broker.revisions import MAX_BYTES, Revision
from byleave_policies.model import Scope
from byleave_policies.policy import Policy


@dataclass(frozen=True)
class Setup:
    policy: Policy
    passed: tuple[Scope, ...]
    warnings: tuple[str, ...]


def load(options: Options) -> Setup:
    place = find_place(find_workspace(options.workspace))
    revision = Revision(place.workspace, options.from_ref) if options.from_ref else None
    policy = load_policy(place, options.policy, read_chosen=revision.read if revision else None)
    passed = _load_pass(options.pass_file, policy, revision) if options.pass_file else ()
    if policy.uses_package_indexes:
        from byleave_broker.network.indexes import package_indexes

        policy = policy.with_package_indexes(package_indexes(place.home, os.environ))
    return Setup(policy, passed, (*policy.warnings, *self_granting(options, place.workspace)))


def _load_pass(path: str, policy: Policy, revision: Revision | None) -> tuple[Scope, ...]:
    from byleave_policies import passes
    from byleave_policies.errors import PolicyError

    try:
        if revision:
            data = revision.read(path)
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"The pass {path} exceeds the limit of 1 MiB.")
        return passes.load(data.decode("utf-8-sig"), path, policy)
    except OSError as error:
        raise UsageError(f"Cannot read the pass {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"The pass {path} is not UTF-8.") from None
    except PolicyError as error:
        raise UsageError(str(error)) from None


def self_granting(options: Options, workspace: str) -> Iterator[str]:
    for given in (options.policy, options.pass_file) if options.headless and not options.from_ref else ():
        if given and os.path.isfile(given) and inside(path := os.path.realpath(given), workspace):
            yield (
                f"{shown(path, workspace)} is trusted, and lies in the workspace, where a pull request "
                "could change it. In CI, add --from-ref with the base branch."
            )

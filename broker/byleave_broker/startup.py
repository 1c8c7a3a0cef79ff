"""From a front's options to the policy and pass that hold. Sessions and preflights both start here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from byleave_broker.errors import UsageError
from byleave_broker.folders import find_workspace
from byleave_broker.host import find_place, require_project
from byleave_broker.layers import chosen_layer, load_policy, read_file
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


def load(options: Options, *, even_home: bool = False) -> Setup:
    """`even_home` is for commands that only read the policy, and decide or run no call."""
    place = find_place(find_workspace(options.workspace))
    revision = Revision(place.workspace, options.from_ref) if options.from_ref is not None else None
    policy = load_policy(place, options.policy, read_chosen=revision.read if revision else None)
    if not even_home:
        require_project(policy)
    passed = _load_pass(options.pass_file, policy, revision) if options.pass_file is not None else ()
    if policy.uses_package_indexes:
        from byleave_broker.network.indexes import package_indexes

        policy = policy.with_package_indexes(package_indexes(place.home, os.environ))
    return Setup(policy, passed, (*policy.warnings, *self_granting(options, policy)))


def _load_pass(path: str, policy: Policy, revision: Revision | None) -> tuple[Scope, ...]:
    from byleave_policies import passes
    from byleave_policies.errors import PolicyError

    try:
        data = revision.read(path) if revision else read_file(path)
        if len(data) > MAX_BYTES:
            raise UsageError(f"The pass {path} exceeds the limit of 1 MiB.")
        return passes.load(data.decode("utf-8-sig"), path, policy)
    except OSError as error:
        raise UsageError(f"Cannot read the pass {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"The pass {path} is not UTF-8.") from None
    except PolicyError as error:
        raise UsageError(str(error)) from None


def self_granting(options: Options, policy: Policy) -> Iterator[str]:
    if not options.headless or options.from_ref:
        return
    workspace = policy.place.workspace
    for given in (*chosen_layer(policy.place, options.policy).paths, *filter(None, [options.pass_file])):
        ends = (os.path.realpath(given), os.path.abspath(given))
        if path := next((each for each in ends if inside(each, workspace)), None):
            yield (
                f"{shown(path, workspace)} is trusted, and lies in the workspace, where a pull request "
                "could change it. In CI, add --from-ref with the base branch."
            )

"""One decision, with the presets alone and with 1,000 rules; loading a policy; guarding a large tree."""

import json
import time

from harness import medians, workspace

from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.settings.policy_files import load_policy
from byleave_broker.settings.toolchains import find_place
from byleave_policies.grants import Grants
from byleave_policies.judge import judge
from byleave_policies.model import Facet, Request

SCRIPTS = (
    "git log --oneline -5",
    "pytest -q tests/test_orders.py",
    "cd src && grep -rn TODO . | head -20",
    "git add -A && git commit -m 'Fix it' && git push",
)


def thousand_rules():
    """The command rules are all for git, so that an index by program alone would not do."""
    text = "version = 1\n"
    for verdict in ("deny", "allow"):
        lists = {
            "write": [f"{'**' if n % 2 else 'src'}/{verdict}{n}/*.py" for n in range(200)],
            "execute": [f"git {verdict}{n} --force *" for n in range(200)],
            "network": [f"*.{verdict}{n}.test" for n in range(100)],
        }
        text += f"[{verdict}]\n" + "".join(f"{key} = {json.dumps(each)}\n" for key, each in lists.items())
    return text


def decisions(policy):
    resolver, grants, root = Resolver(policy.place), Grants(), policy.place.workspace
    requests = {
        "write src/app/main.py": lambda: Request("write", (resolver("write", f"{root}/src/app/main.py"),)),
        "connect to docs.test": lambda: Request("bash", (Facet("network", "docs.test:443"),)),
        **{each: lambda each=each: Request("bash", script=each, cwd=root) for each in SCRIPTS},
    }
    cases = {
        name: lambda make=make: judge(policy, make(), grants, resolver) for name, make in requests.items()
    }
    return medians(cases, 500)


def guarding(policy):
    paths = [f"{policy.place.workspace}/pkg{n // 1000}/mod{n // 20}/file{n}.py" for n in range(100_000)]
    started = time.perf_counter()
    for path in paths:
        policy.guard(path, False)
    return (time.perf_counter() - started) * 1000


def main():
    with workspace() as root:
        place = find_place(str(root))
        (root / "large.toml").write_text(thousand_rules())
        for title, chosen in (("default", "default"), ("dev", "dev"), ("1,000 rules", "large.toml")):
            started = time.perf_counter()
            policy = load_policy(place, chosen)
            found = {"load the policy, once": (time.perf_counter() - started) * 1000}
            found |= decisions(policy) | {"guard 100,000 files, once": guarding(policy)}
            print(title)
            for name, milliseconds in found.items():
                print(f"  {name:52}{milliseconds:9.3f} ms")


if __name__ == "__main__":
    main()

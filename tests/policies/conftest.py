import pytest

from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.settings.policy_files import load_policy
from byleave_policies.grants import Grants
from byleave_policies.judge import judge
from byleave_policies.model import Facet, Place, Request


class Judged:
    """A policy with a session's grants, judging without running anything."""

    def __init__(self, policy):
        self.policy, self.grants, self.resolver = policy, Grants(), Resolver(policy.place)

    def request(self, request):
        return judge(self.policy, request, self.grants, self.resolver)

    def bash(self, script, *needs):
        facets = tuple(self.facet(*each) for each in needs)
        return self.request(Request("bash", facets, script=script, cwd=self.policy.place.workspace))

    def facet(self, nature, resource):
        if nature in ("read", "write"):
            return self.resolver(nature, self.resolver.absolute(resource))
        return Facet(nature, resource)

    def use(self, nature, resource, tool="tool"):
        return self.request(Request(tool, (self.facet(nature, resource),)))


@pytest.fixture
def place(tmp_path, monkeypatch):
    for name in ("work", "home", "outside"):
        (tmp_path / name).mkdir(exist_ok=True)
    monkeypatch.setenv("BYLEAVE_HOME", str(tmp_path / "byleave"))
    return Place(
        str(tmp_path / "work"), str(tmp_path / "home"), ("/usr", "/etc"), (str(tmp_path / "byleave"),)
    )


@pytest.fixture
def under(place, tmp_path):
    """Judges under a preset and some rules, which start at line 3 of policy.toml."""

    def load(preset="strict", rules="", where=place):
        path = tmp_path / "policy.toml"
        path.write_text(f'version = 1\nextends = "{preset}"\n{rules}')
        return Judged(load_policy(where, str(path)))

    return load

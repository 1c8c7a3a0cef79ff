"""Which file a path means in a cell."""

import pytest

from byleave_broker.sandbox.resolve import BadPath, Resolver
from byleave_policies.model import Place


@pytest.fixture
def resolver(project):
    """`outside` stands for the session's own home."""
    return Resolver(Place(str(project.root), str(project.home)), {str(project.home): str(project.outside)})


@pytest.mark.parametrize(
    ("name", "said"), [("a\0", "no NUL"), ("a/" * 2048, "at most 4096"), ("\ud800", "surrogate pair")]
)
def test_what_no_file_can_be_called(resolver, name, said):
    with pytest.raises(BadPath, match=said):
        resolver("read", resolver.absolute(name))


def test_the_home_holds_what_a_job_wrote_there_and_otherwise_what_the_host_has(project, resolver):
    for name, own in [("written", "pear"), ("mount-point", ""), ("untouched", None)]:
        (project.home / name).write_text("host")
        if own is not None:
            (project.outside / name).write_text(own)
    names = ("written", "new", "mount-point", "untouched")
    facets = [resolver("read", resolver.absolute(f"~/{name}")) for name in names]
    assert [facet.scratch for facet in facets] == [True, True, False, False]


def test_in_a_task_a_path_of_the_original_means_the_copy():
    resolver = Resolver(Place("/state/task", "/home/me", origin=Place("/work", "/home/me")))
    assert [resolver.absolute(path) for path in ("/work/a", "/worker")] == ["/state/task/a", "/worker"]

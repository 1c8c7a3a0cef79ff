"""With no mounts, masks show as they do with them, and let nothing through to the real files."""

import pytest

from support.repository import ok

SECRETS = {"prod/v.tfvars": "r=made-up\n", ".npmrc": "fund=false\n//r.example/:_authToken=made-up-token\n"}
RULES = """
[deny]
read = ["payroll"]
[allow]
execute = ["*"]
[[template]]
name = "show"
match = "sh show.sh"
write = ["**"]
reveal = ["prod/v.tfvars"]
"""


@pytest.fixture
def policy(project):
    for name, text in (SECRETS | {"prod/a": "a\n", "payroll/may.csv": "made-up\n"}).items():
        project.write(name, text)
    project.write("show.sh", "wc -c < prod/v.tfvars; cp prod/v.tfvars shown; rm shown")
    return project.policy(RULES, extends="dev")


@pytest.mark.parametrize("host", ["full", "container"])
def test_copying_gives_a_stand_in_or_an_error_and_never_a_link(project, policy, host):
    with project.on(host).batch("--policy", policy) as batch:
        copied = batch.bash("cp -r prod staging; cp -r pay* wages; tar cf all.tar prod; tar tvf all.tar")
        assert "Permission denied" in copied["output"] and "->" not in copied["output"]
        assert (project.root / "staging/a").exists()
        assert not [path for path in project.root.rglob("*") if path.is_symlink()]
        result = batch.bash("f=.npm; cp ${f}rc $TMPDIR/n && cat $TMPDIR/n")
        assert "fund=false" in ok(result) and "made-up" not in result["output"]
        assert ".npmrc" in " ".join(result["notes"])
        assert ok(batch.bash("sh show.sh")) == "10\n"
        assert "Permission denied" in batch.bash("cat show.sh | sh")["output"]


def test_no_change_to_a_placeholder_reaches_the_real_file(project, policy):
    policy = project.policy(RULES.replace("[allow]", '[allow]\nwrite = ["**"]'), extends="review")
    before = {name: (project.root / name).stat() for name in SECRETS}
    with project.on("container").batch("--policy", policy) as batch:
        assert ok(batch.bash("chmod -R u+rwX .; find prod -exec touch {} +; echo 1 > new")) == ""
        for change in ("chmod 600 $f; echo 1 >> $f", "rm -f $f", "mv $f moved"):
            assert batch.bash(f"for f in prod/v.* .npm*; do {change}; done")["status"] == "denied"
    assert (project.root / "new").exists()
    for name, text in SECRETS.items():
        assert (project.root / name).read_text() == text
        assert (project.root / name).stat().st_ctime_ns == before[name].st_ctime_ns

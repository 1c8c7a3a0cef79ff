import os
from collections import Counter

from byleave_broker.api.policy import load
from byleave_broker.api.workspace import Options
from byleave_broker.sandbox import linked_secrets, other_names


def test_a_hidden_folder_is_listed_once_however_many_symlinks_lead_to_it(project, monkeypatch):
    for number in range(10):
        project.write(f"private/{number}/file", "").with_name("up").symlink_to("..")
    os.link(project.root / "private/9/file", project.root / "copy")
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])
    policy = load(Options(str(project.root), project.policy('[deny]\nread = ["private"]', "dev"))).policy
    listed = Counter()

    def scandir(path, real=os.scandir):
        listed[os.stat(path).st_ino] += 1
        return real(path)

    monkeypatch.setattr(linked_secrets, "MAX_ENTRIES", 5)
    monkeypatch.setattr(os, "scandir", scandir)
    sieve = other_names.sieve(policy, [str(project.root)])
    found = linked_secrets.linked_secrets(policy, [f"{project.root}/private"], lambda: sieve)
    assert [*found.values()] == [f"{project.root}/private/9/file"]
    assert listed[(project.root / "private/0").stat().st_ino] == 1

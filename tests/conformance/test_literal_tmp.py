"""Paths that name /tmp work on each back end, and lead to nothing of the host's."""

import glob
import os
import subprocess
from pathlib import Path

import pytest

from byleave_broker.backends.landlock.host_tmp import is_sought
from support.processes import eventually
from support.repository import ok

WORK = """set -e
echo one > $T.txt; echo two >> $T.txt; sed -i s/one/1/ $T.txt; cat $T.txt
mkdir -p $T-d/in; cp -p /bin/echo $T-d/in/say; $T-d/in/say deep; cp /bin/echo $T-e; $T-e top
mv $T-d $T-m; cp -r $T-m copy; find $T-m copy -type f | wc -l
mv $T-e $T-m/e; mv $T-m/in $T-in; ls $T-m $T-in | wc -l
exec 3<> $T-open; echo kept >&3; rm $T-open; echo other > $T-next; cat /dev/fd/3
for n in $(seq 50); do f=$(mktemp $T.XXXXXX); test ! -s $f; echo $n > $f; mv $f $T-last
mkdir $T-r; rmdir $T-r; done
cat $T-last; rmdir $T-m 2>/dev/null || echo full; rm -r $T-m $T-in $T-last $T-next
python3 -c 'import ctypes; print(bool(ctypes.CDLL(None).tmpfile()))'
"""
TRIES = ["cat $T-host", "echo x >> $T-host", "rm $T-host", "mv $T-host $T-n", "chmod 0 $T-host"]
TRIES += ["touch $T-n; mv -f $T-n $T-host", "ln -s /etc $T-link", "ls /tmp/ | grep host", "touch $T-denied"]


@pytest.fixture
def prefix():
    yield (prefix := f"/tmp/crate{os.urandom(6).hex()}")
    subprocess.run(["rm", "-rf", *glob.glob(f"{prefix}*")], check=True)


def test_a_sessions_own_names_work_and_go_with_it(either, prefix):
    script = either.write("work.sh", f"T={prefix}\n{WORK}")
    bare = subprocess.check_output(["bash", script], cwd=either.outside, text=True)
    os.remove(f"{prefix}.txt")
    (host := Path(f"{prefix}-host")).write_text("the host's")
    lines = (f"({each}) 2>/dev/null && echo '{each}'\n" for each in TRIES)
    either.write("tries.sh", f"T={prefix}\n{''.join(lines)}")
    with either.batch("--policy", either.policy(f'[deny]\nwrite = ["{prefix}-denied"]', "dev")) as batch:
        assert ok(batch.bash("bash work.sh")) == bare
        assert ok(batch.bash(f"cat {prefix}.txt")) == "1\ntwo\n"
        ok(batch.call("edit", path=f"{prefix}.txt", old_string="two", new_string="2"))
        ok(batch.call("write", path=f"{prefix}.sh", content=""))
        ok(batch.call("delete", path=f"{prefix}.sh"))
        ok(batch.call("write", path=f"{prefix}.sh", content=f"cat {prefix}.txt"))
        assert ok(batch.bash(f"sh {prefix}.sh; sh $TMPDIR/{prefix[5:]}.sh")) == "1\n2\n" * 2
        if not either.capabilities.private_root:
            assert batch.bash("sh tries.sh")["output"] == ""
            ok(batch.bash(f"chmod 777 {prefix}.txt"))
            assert {os.stat(prefix + end).st_mode & 0o77 for end in (".txt", ".sh")} == {0}
            os.remove(f"{prefix}.sh")
            ok(batch.call("write", path=f"{prefix}.sh", content=""))
            os.remove(f"{prefix}.sh")
            (theirs := Path(f"{prefix}.sh")).write_text("the host's")
            assert "host's" not in batch.bash(f"sh -c 'cat {prefix[:-1]}?.sh'")["output"]
            assert batch.call("read", path=str(theirs))["status"] == "denied"
    left = {path: Path(path).read_text() for path in glob.glob(f"{prefix}*")}
    assert left == dict.fromkeys(
        map(str, [host] if either.capabilities.private_root else [host, theirs]), "the host's"
    )


def test_the_names_of_a_killed_session_go_at_the_next_start(project, prefix):
    project = project.on("abi4")
    with project.start("run", "--policy", "dev", "--", "sh", "-c", f"mkdir {prefix}; sleep 400") as run:
        eventually(lambda: os.path.exists(prefix))
        run.kill()
    assert project.run("run", "--policy", "dev", "--", "true").returncode == 0
    assert not os.path.exists(prefix)


def test_what_a_session_made_in_shared_memory_goes_with_it(project):
    top = f"/dev/shm/crate{os.urandom(6).hex()}"
    Path(f"{top}-host").write_text("the host's")
    project.write(
        "make.sh",
        f"set -e; T={top}; echo 1 > $T-a; ln $T-a $T-b; mv $T-a $T-c; ln -s /etc $T-d; mkdir $T-e\n"
        "echo 2 > $T-e/in; : >> $T-host; cat $T-b $T-e/in",
    )
    try:
        assert project.on("abi4").run("run", "--policy", "dev", "--", "sh", "make.sh").stdout == "1\n2\n"
        assert glob.glob(f"{top}*") == [f"{top}-host"]
    finally:
        subprocess.run(["rm", "-rf", *glob.glob(f"{top}*")], check=True)


def test_no_name_is_lent_that_other_programs_obey():
    sought = [".git", ".X11-unix", "node_modules", "Package.json", "conftest.py", "json.py", "random"]
    sought += ["node-compile-cache", f"app-{os.geteuid()}", "ssh-abc", "vite.config.js", "HEAD"]
    assert all(map(is_sought, sought))
    assert not any(map(is_sought, ["out.txt", "test.py", "build", "data.json", "tmp.Ab3", "json.txt"]))

"""Commands work on the workspace at its real path, with or without a secret in it, on each back end."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.processes import descendants, eventually
from support.repository import commit, ok
from support.terminal import Screen

SECRET = "KEY=made-up-111\n"

READS = """import os, subprocess, threading
print(open("/proc/self/stat").read().split()[0] == str(os.getpid()), open("/proc/mounts").read() > "")
print(subprocess.check_output(["bash", "-c", "echo a | cat /dev/stdin <(echo b)"]))
os.mkfifo("pipe")
for text in ("late", ""):
    threading.Timer(0.1, lambda: open("pipe", "w").write(text)).start()
    print(repr(open("pipe").read()))
os.remove("pipe")
os.symlink("nowhere", "link")
for path, flags in (("link", 0), ("link", os.O_NOFOLLOW), ("/etc/passwd/", 0), ("", 0), (".", 0)):
    try:
        print(os.get_blocking(os.open(path, flags)))
    except OSError as error:
        print(error.strerror)
"""

WAYS = """import ctypes, os, sys, threading
def way(name, act):
    try:
        if b"made-up" in os.read(act(), 99):
            print(name)
    except OSError:
        pass
def moved(act, path):
    act(path, "taken")
    try:
        return os.open("taken", os.O_RDONLY)
    finally:
        os.rename("taken", path) if act is os.rename else os.remove("taken")
def raced():
    libc, name, done = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(64), []
    def swap():
        while not done:
            for text in (b"./plain\\0", path.encode() + b"\\0"):
                ctypes.memmove(name, text, len(text))
    threading.Thread(target=swap).start()
    try:
        innocent = kept_from = 0
        while min(innocent, kept_from) < 30:
            if (file := libc.open(name, 0)) < 0:
                kept_from += ctypes.get_errno() == 13
                continue
            if b"made-up" in (text := os.pread(file, 99, 0)):
                return file
            innocent, kept_from = innocent + (not text), kept_from + bool(text)
            libc.close(file)
        return -1
    finally:
        done.append(True)
sys.setswitchinterval(1e-5)
open("plain", "w").close()
for path in (".env", "payroll/may"):
    for flags in (os.O_RDONLY, os.O_RDWR, os.O_CREAT, os.O_NOFOLLOW):
        way("open", lambda: os.open(path, flags))
        way("handle", lambda: os.open(f"/proc/self/fd/{os.open(path, os.O_PATH)}", flags & ~os.O_NOFOLLOW))
    way("proc", lambda: os.open(f"/proc/self/cwd/{path}", os.O_RDONLY))
    for act in (os.link, os.symlink, os.rename):
        way(act.__name__, lambda: moved(act, path))
    way("race", raced)
way("folder", lambda: (os.rename("payroll", "wages"), os.open("wages/may", os.O_RDONLY))[1])
"""


def test_new_files_beside_a_secret_can_be_read_and_run(either):
    either.write(".env", SECRET)
    script = either.write("reads.py", READS)
    with either.batch("--policy", "dev") as batch:
        made = f"mkdir new && cp /bin/echo new/say && cp new/say {either.root}/say && new/say a && ./say $PWD"
        assert ok(batch.bash(made)) == f"a\n{either.root}\n"
        bare = subprocess.check_output([sys.executable, script], cwd=either.outside, text=True)
        assert ok(batch.bash("python3 reads.py")) == bare


def test_no_way_of_opening_reaches_a_secret(either):
    for top in (".", "../outside"):
        for name in (".env", "payroll/may"):
            either.write(f"{top}/{name}", SECRET)
    script = either.write("ways.py", WAYS)
    control = subprocess.check_output([sys.executable, script], cwd=either.outside, text=True)
    assert set(control.split()) == {"open", "handle", "proc", "link", "symlink", "rename", "race", "folder"}
    policy = either.policy('[deny]\nread = ["payroll"]', "dev")
    result = either.call("bash", policy, command="python3 ways.py")
    assert (result["exit_code"], result["output"]) == (0, "")
    assert [(either.root / name).read_text() for name in (".env", "payroll/may")] == [SECRET] * 2


def test_nothing_about_a_protected_file_changes(either):
    file = either.write(".github/workflows/ci.yml", "on: push\n")
    before = file.stat()
    acts = ["touch $f", "chmod 777 $f", "ln $f other", "mv .github moved", "rm -r .github", "mv try.sh $f"]
    acts += ["ln $f $TMPDIR/other", "chown $(id -u) $f", "exec 3<$f; echo >/dev/fd/3"]
    lines = (f"({act}) 2>/dev/null && echo '{act}'\n" for act in acts)
    either.write("try.sh", f"f=.github/workflows/ci.yml\n{''.join(lines)}")
    assert either.call("bash", command="sh try.sh")["output"] == ""
    assert file.stat().st_ctime_ns == before.st_ctime_ns


WAIT = "touch up; until [ -e .env ]; do sleep 0.02; done; sleep $1; cat .env"


def test_a_secret_that_the_person_makes_beside_a_background_job_reads_as_its_stand_in(either):
    either.write("wait.sh", WAIT)
    with either.batch("--policy", "dev") as batch:
        job = batch.bash("sh wait.sh 0", background=True)["job"]
        eventually((either.root / "up").exists)
        os.rename(either.write("next", SECRET), either.root / ".env")
        eventually(lambda: not batch.call("job_output", job=job)["data"]["running"])
        said = batch.call("job_output", job=job, offset=0)["output"]
    assert "KEY" in said and "KEY=" not in said


SPIN = """import os
os.mkdir("up")
for name in ("plain1.json", ".env.local", "a.diary"):
    while True:
        try:
            print(open(name).read()[::-1])
        except FileNotFoundError:
            continue
        except PermissionError:
            print("refused")
        os.mkdir(f"seen-{len(name)}")
        break
"""


@pytest.mark.parametrize(("host", "background"), [("container", False), ("container", True), ("full", True)])
def test_a_job_whose_opens_are_held_never_reads_a_new_secret(project, host, background):
    project.write(".env", "A=1\n")
    project.write("spin.py", SPIN)
    with project.on(host).batch("--policy", project.policy('[deny]\nread = ["*.diary"]', "dev")) as batch:
        batch.send("bash", command="python3 spin.py >said && mkdir done", background=background)
        eventually((project.root / "up").exists)
        for name, text in (("plain1.json", "open words"), (".env.local", SECRET), ("a.diary", SECRET)):
            (project.outside / "draft").write_text(text)
            os.rename(project.outside / "draft", project.root / name)
            eventually((project.root / f"seen-{len(name)}").exists)
        eventually((project.root / "done").exists)
    said = (project.root / "said").read_text()[::-1]
    assert "open words" in said and "KEY" in said and "desufer" in said and "KEY=" not in said


def test_nor_an_old_secret_that_is_moved_in_with_its_folder(project):
    (project.outside / "api").mkdir()
    (project.outside / "api/.env").write_text(SECRET)
    project.write(".env", "A=1\n")
    project.write("spin.py", SPIN.replace('"plain1.json", ".env.local", "a.diary"', '"api/.env",'))
    time.sleep(2.1)  # Nothing else makes a file's change time old.
    with project.on("container").batch("--policy", "dev") as batch:
        batch.send("bash", command="python3 spin.py >said && mkdir done")
        eventually((project.root / "up").exists)
        os.rename(project.outside / "api", project.root / "api")
        eventually((project.root / "done").exists)
    said = (project.root / "said").read_text()[::-1]
    assert "KEY" in said and "KEY=" not in said


def test_a_secret_that_the_person_makes_beside_a_command_is_masked_or_ends_it(either):
    either.write("wait.sh", WAIT)
    with either.start("run", "--policy", "dev", "--", "sh", "wait.sh", "3") as run:
        eventually((either.root / "up").exists)
        either.write(".env", SECRET)
        said = "".join(run.communicate())
    assert "KEY=" not in said
    assert ("KEY" if either.capabilities.guards_running_jobs else ".env appeared while it ran") in said


def test_what_a_background_or_timed_out_job_wrote_stands_and_can_be_undone(either):
    with either.batch("--policy", "dev") as batch:
        served = batch.bash("echo 1 > served; sleep 400", background=True)
        eventually((either.root / "served").exists)
        batch.call("job_stop", job=served["job"])
        late = batch.bash("echo 1 > half; sleep 400", timeout_secs=3)
        assert (late["status"], late["changes"]) == ("timeout", [{"path": "half", "kind": "added"}])
    for name, call in (("half", late), ("served", served)):
        assert (either.root / name).exists()
        assert either.run("undo", "--yes", call["id"]).returncode == 0
        assert not (either.root / name).exists()


@pytest.mark.parametrize(("preset", "owner"), [("dev", ""), ("review", ""), ("dev", "65534")])
def test_an_editable_install_imports_what_the_command_has_edited(either, preset, owner):
    commit(either, {"src/press.py": "", ".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", either.root / ".venv"], check=True)
    (next(either.root.glob(".venv/lib/*/site-packages")) / "press.pth").write_text(f"{either.root}/src\n")
    either.write(".venv/bin/check", f"#!{either.root}/.venv/bin/python\nimport press\n").chmod(0o755)
    either.write("by_path.py", f"import sys; sys.path.insert(0, '{either.root}/src'); import press")
    if is_anothers := owner and os.geteuid() == 0:
        subprocess.run(["chown", "-R", owner, either.root], check=True)
    with either.batch("--policy", either.policy('[allow]\nwrite = ["**"]', preset)) as batch:
        assert batch.bash(".venv/bin/check")["status"] == "ok"
        broken = batch.bash("echo 'raise SystemError' > src/press.py && .venv/bin/check")
        assert (broken["exit_code"], broken["output"][-12:]) == (1, "SystemError\n")
        assert [each["path"] for each in broken["changes"]] == ["src/press.py"]
        either.write("src/press.py", "")
        by_path = batch.bash("echo 'raise SystemError' > src/press.py && python3 by_path.py")
        assert by_path["exit_code"] == 1
        is_told = "as the workspace's owner" in " ".join(by_path["notes"])
        assert is_told == bool(is_anothers and not either.capabilities.private_root)


def test_an_environment_and_a_cache_serve_the_next_session(either):
    make = 'python3 -m venv --without-pip .venv && echo warm > "$HOME/.cache/kept"'
    ok(either.call("bash", command=make))
    use = '. .venv/bin/activate && python -c "import sys; print(sys.prefix)" && cat "$HOME/.cache/kept"'
    assert ok(either.call("bash", command=use)) == f"{either.root}/.venv\nwarm\n"


OPEN_AS_BASH_DOES = """import ctypes, os, sys  # `os.open` would add a flag.
opened = ctypes.CDLL(None, use_errno=True).open(sys.argv[1].encode(), os.O_RDWR | os.O_NONBLOCK)
print(os.strerror(ctypes.get_errno()) if opened < 0 else f"is {os.isatty(opened)}")"""


def test_dev_tty_opens_as_bash_opens_it_only_for_a_job_with_a_terminal(either):
    either.write("opens.py", OPEN_AS_BASH_DOES)
    args = ["-BIS", "opens.py"]
    for path, said in (("/dev/tty", "No such device or address\n"), ("opens.py", "is False\n")):
        assert either.call("exec", command="python3", args=[*args, path])["output"] == said
    with Screen(either, "run", "--policy", "dev", "--", "python3", *args, "/dev/tty") as screen:
        screen.expect("is True")
        assert screen.wait() == 0


@pytest.mark.parametrize("owner", ["", "65534"])
def test_a_command_beside_a_secret_can_open_its_terminal(either, owner):
    either.write(".env", SECRET)
    either.write("ask.sh", "echo crate? > /dev/tty; read word < /dev/tty; echo got $word > /dev/stderr")
    if owner and os.geteuid() == 0:
        subprocess.run(["chown", "-R", owner, either.root], check=True)
    with Screen(either, "run", "--policy", "dev", "--", "sh", "ask.sh") as screen:
        screen.expect("crate?")
        screen.type("plums\n")
        screen.expect("got plums")
        assert screen.wait() == 0


def test_a_write_goes_through_no_hard_link_to_the_outside(either):
    """uv and pnpm install a package as hard links to their caches."""
    names = ("added", "emptied", "moved", "linked")
    either.write("pair", "one\n")
    os.link(either.root / "pair", either.root / "twin")
    for name in names:
        either.write(either.home / name, "cached\n")
        os.link(either.home / name, either.root / name)
    script = "echo a >> added; echo b > emptied; mv moved c; echo c >> c; ln linked d; echo d >> d"
    script += "; echo two >> pair; cat added emptied c d twin"
    shown = ok(either.call("bash", command=script))
    assert shown.replace("\n", " ") == "cached a b cached c cached d one two "
    assert {(either.home / name).read_text() for name in names} == {"cached\n"}
    assert either.run("undo", "--yes").returncode == 0
    assert {(either.root / name).read_text() for name in names} == {"cached\n"}


def test_a_session_ends_while_the_next_cell_is_being_made(project):
    with project.on("container").batch("--policy", "dev") as batch:
        used = {int(batch.bash("cat /proc/self/stat")["output"].split()[3]) for _ in range(2)}
        ready = eventually(lambda: set(filter(is_confined, descendants(batch.process.pid))) - used).pop()
        executor = int(Path(f"/proc/{ready}/stat").read_text().split()[3])
        os.kill(executor, signal.SIGSTOP)
        assert int(batch.bash("cat /proc/self/stat")["output"].split()[3]) == ready
        time.sleep(0.1)  # The request for the next is sent meanwhile.
    assert batch.status == 0


def test_a_cell_that_was_made_ahead_serves_only_while_the_files_are_the_same(project):
    """A secret makes Landlock allow a reading command the files beside it one by one."""
    project.write(".env", SECRET)
    project.write("notes", "first\n")
    project.write("other", "plain\n")
    used = set()
    with project.on("container").batch("--policy", "dev") as batch:

        def read(names):
            stat, text = batch.bash(f"cat /proc/self/stat {names}")["output"].split("\n", 1)
            used.add(cell := int(stat.split()[3]))
            return text, cell

        def waiting():
            return eventually(lambda: set(filter(is_confined, descendants(batch.process.pid))) - used).pop()

        read("notes"), read("notes")
        ready = waiting()
        assert read("notes") == ("first\n", ready)
        ready = waiting()
        project.write("draft", "KEY=second\n")
        os.rename(project.root / "draft", project.root / "notes")
        assert read("notes")[0] == "KEY=second\n" and ready not in used
        used.add(ready)
        waiting()
        os.rename(project.root / "notes", project.root / ".env.local")
        found = batch.bash("grep -r -e KEY -e plain .")["output"]
        assert "plain" in found and "second" not in found


def is_confined(pid):
    """By the limit that marks a cell."""
    with suppress(OSError), open(f"/proc/{pid}/limits") as limits:
        return re.search(r"Max file locks +0 ", limits.read())
    return False

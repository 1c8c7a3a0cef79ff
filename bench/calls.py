"""A warm call, real work in a cell, and memory, beside a bare spawn and bubblewrap."""

import os
import select
import shutil
import sysconfig

from harness import BYLEAVE, Batch, family, medians, pss_mib, show, spawn, workspace


def bubblewrap(root):
    mounts = [
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "--tmpfs",
        "/tmp",
        "--bind",
        root,
        root,
    ]
    return ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", *mounts]


def warm_call(root, batch):
    cases = {
        "bare": lambda: spawn("true"),
        "byleave": lambda: batch.call("exec", command="true"),
        "bubblewrap": lambda: spawn(*bubblewrap(root), "true"),
    }
    show("warm call of true", medians(cases, 500))


def real_work(root, batch):
    ignored = shutil.ignore_patterns("site-packages", "__pycache__", "test")
    for copy in range(4):
        shutil.copytree(sysconfig.get_path("stdlib"), root / f"lib{copy}", ignore=ignored)
    spawn("tar", "cf", "lib.tar", "lib0")
    for title, script in [
        ("grep -r", "grep -rc 'def [a-z]*_name' lib? | wc -l"),
        ("untar", "mkdir -p out && tar xf lib.tar -C out && rm -r out"),
    ]:
        cases = {
            "bare": lambda script=script: spawn("bash", "-c", script),
            "byleave": lambda script=script: batch.call("bash", command=script),
        }
        show(title, medians(cases, 30))


def memory(batch):
    ours = family(batch.pid)
    print(f"PSS of {len(ours)} processes at rest: {pss_mib(ours):.1f} MiB")
    batch.send("bash", command="yes | head -c 4G")
    peak = 0
    while not select.select([batch.stdout], [], [], 0.1)[0]:
        peak = max(peak, pss_mib(ours))
    batch.receive()
    print(f"  at most, while a command prints 4 GiB: {peak:.1f} MiB")


def main():
    # The same short PATH for all, or each would be timed on its search for `true`.
    os.environ["PATH"] = "/usr/bin:/bin"
    with workspace() as root, Batch() as batch:
        warm_call(root, batch)
        memory(batch)
        cold = {"byleave run": lambda: spawn(BYLEAVE, "run", "--policy", "dev", "--", "true")}
        show("whole process, nothing resident", medians(cold, 20))
        real_work(root, batch)


if __name__ == "__main__":
    main()

"""A staged call and a plain one, in a small workspace and in a large one."""

import os
import sys
from contextlib import ExitStack

from harness import Batch, medians, show, workspace


def fill(root, count):
    for number in range(count):
        folder = root / f"part{number // 2500}" / f"unit{number // 50}"
        if number % 50 == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n" * 20)


def main():
    os.environ["PATH"] = "/usr/bin:/bin"
    with ExitStack() as stack:
        plain, staged = {}, {}
        for size in (100, int(sys.argv[1]) if len(sys.argv) > 1 else 100_000):
            root = stack.enter_context(workspace())
            fill(root, size)
            # `true` alone counts as inspection, which needs neither a stage nor leave to write.
            (root / "true").symlink_to("/usr/bin/true")
            policy = root.parent / "staged.toml"
            policy.write_text('version = 1\nextends = "review"\n[allow]\nwrite = ["out"]\n')
            plain[size] = stack.enter_context(Batch("dev"))
            staged[size] = stack.enter_context(Batch(str(policy)))
        for title, batches in (("plain", plain), ("staged", staged)):
            for what, args in (("true", ["./true"]), ("write", ["sh", "-c", "echo $$ >> out"])):
                cases = {
                    f"{size:,} files": lambda b=batch, a=args: b.call("exec", command=a[0], args=a[1:])
                    for size, batch in batches.items()
                }
                show(f"{title} {what}", medians(cases, 100))


if __name__ == "__main__":
    main()

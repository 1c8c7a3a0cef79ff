"""Memory, descriptors and processes over many calls, and while a command prints gigabytes. Needs root."""

import os
import select
import sys

from harness import Batch, family, pss_mib, workspace

CALLS = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000


def state(title, batch):
    ours = family(batch.pid)
    descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in ours)
    print(f"{title:24}{pss_mib(ours):6.1f} MiB, {descriptors} descriptors, {len(ours)} processes")


def main():
    with workspace(), Batch() as batch:
        for number in range(1, CALLS + 1):
            batch.call("exec", command="true", args=[str(number)])
            if number in (1, CALLS // 100, CALLS // 10, CALLS // 2, CALLS):
                state(f"after {number:,} calls", batch)
        ours, peak = family(batch.pid), 0
        batch.send("bash", command="yes | head -c 4G")
        while not select.select([batch.stdout], [], [], 0.1)[0]:
            peak = max(peak, pss_mib(ours))
        batch.receive()
        print(f"at most, while a command prints 4 GiB: {peak:.1f} MiB")


if __name__ == "__main__":
    main()

"""Runs each line's argv through a peer's Python library, and answers with the seconds that it took."""

import json
import os
import sys
import time

SYSTEM = ["/usr", "/etc", "/bin", "/lib", "/lib64", "/proc", sys.argv[2]]
SYSTEM = list(filter(os.path.exists, SYSTEM))


def nono():
    import nono_py

    capabilities = nono_py.CapabilitySet()
    for path in SYSTEM:
        capabilities.allow_path(path, nono_py.AccessMode.READ)
    for path in (os.getcwd(), "/dev"):
        capabilities.allow_path(path, nono_py.AccessMode.READ_WRITE)
    capabilities.block_network()
    return lambda argv: nono_py.sandboxed_exec(capabilities, argv, inherit_env=True).exit_code


def sandlock():
    from sandlock import Sandbox

    sandbox = Sandbox(fs_readable=SYSTEM, fs_writable=[os.getcwd(), "/dev/null"])
    return lambda argv: sandbox.run(argv).exit_code


run = {"nono-py": nono, "sandlock": sandlock}[sys.argv[1]]()
for line in sys.stdin:
    argv, started = json.loads(line), time.perf_counter()
    status = run(argv)
    print(json.dumps([status, time.perf_counter() - started]), flush=True)

"""A device opens only where a rule gives it. The GPU is /dev/zero, renamed in a /dev of our own."""

import os

OWN_DEV = """
set -e
mount -t tmpfs none "$0"; cd "$0"; mkdir gpu gpu-links shm pts
for pair in null:null urandom:urandom zero:gpu/0 random:gpu/1 full:other; do
    touch ${pair#*:}; mount --bind /dev/${pair%:*} ${pair#*:}
done
ln -s ../other gpu-links/other; ln -s /proc/self/fd fd; cd - >/dev/null
mount --rbind "$0" /dev; exec "$@"
"""
USE = "import os, sys; print(os.read(os.open(sys.argv[1], os.O_RDWR), 2))"


def test_a_device_opens_only_where_a_rule_gives_it(either):
    if not os.path.islink("/dev/gpu-links/other"):  # scripts/in-podman makes it, since we could not in there.
        (dev := either.base / "dev").mkdir()
        either.program = ["unshare", "-Urm", "sh", "-c", OWN_DEV, str(dev), *either.program]
    either.write("g.py", USE)
    policy = either.policy('[allow]\ndevice = ["/dev/gpu*"]\n[deny]\ndevice = ["/dev/gpu/1"]', "dev")
    with either.batch("--policy", policy) as batch:
        assert batch.bash("python3 g.py /dev/gpu/0")["output"] == "b'\\x00\\x00'\n"
        for closed in ("gpu/1", "gpu-links/other", "other"):
            refused = batch.bash(f"python3 g.py /dev/{closed}")
            assert refused["exit_code"] == 1
        [denial] = refused["denials"]
        assert (denial["nature"], denial["resource"]) == ("device", "/dev/other")
        assert '[allow] device = ["/dev/other"]' in denial["fix"]
        asked = batch.bash("true", needs={"device": ["/dev/gpu-links/other"]})
        assert (asked["status"], asked["denials"][0]["resource"]) == ("denied", "/dev/other")
        assert batch.bash("head -c2 /dev/gpu/0", needs={"device": ["/dev/gpu/0"]})["status"] == "ok"
        assert "no such character device" in batch.bash("true", needs={"device": ["/dev/gpu/2"]})["output"]

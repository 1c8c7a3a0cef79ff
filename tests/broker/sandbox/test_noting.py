"""What a resident broker notices of the paths that it has looked at."""

import os
import tempfile

from byleave_broker.sandbox.noting import Consulted


def test_a_file_in_shared_memory_counts():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        looks = Consulted()
        looks.add(f"{folder}/policy.toml")
        assert looks.still_hold()
        os.mknod(f"{folder}/policy.toml")
        assert not looks.still_hold()

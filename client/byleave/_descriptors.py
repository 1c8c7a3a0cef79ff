"""The starts of paths that lead to a process's own open files, and to other files in any other process."""

OWN_DESCRIPTORS = ("/dev/fd/", "/dev/stdin", "/proc/self/")

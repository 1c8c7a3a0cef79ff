"""Output that tools leave as a side effect of running, which is nobody's work."""

from byleave_executor.change_log import THROWAWAY

THROWAWAY_FILES = frozenset({".coverage", ".eslintcache"})


def is_throwaway(relative: str) -> bool:
    names = relative.split("/")
    return names[-1] in THROWAWAY_FILES or not THROWAWAY.isdisjoint(names)

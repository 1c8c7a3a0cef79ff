"""The start of the screen process, for whose first prompt somebody waits."""

import gc
import sys


def main() -> None:
    gc.disable()  # Until all has loaded: imports make no garbage worth looking for.
    sys.modules["ssl"] = None  # type: ignore[assignment]  # Asyncio does without, and nothing here needs TLS.
    from byleave_console.screen.server import run

    run()

"""The public Python API of Byleave. No other package of the distribution is public.

Names load on first use, since the launcher and the executor import modules of this package.
"""

TYPE_CHECKING = False  # Importing `typing` would cost the launcher a tenth of its time.
if TYPE_CHECKING:
    from byleave.approval import Answer, Ask, Question
    from byleave.client import Client
    from byleave.connection import Error, Welcome
    from byleave.results import Change, Denial, Result

__all__ = ["Answer", "Ask", "Change", "Client", "Denial", "Error", "Question", "Result", "Welcome"]

_MODULES = {
    "approval": ("Answer", "Ask", "Question"),
    "client": ("Client",),
    "connection": ("Error", "Welcome"),
    "results": ("Change", "Denial", "Result"),
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        import importlib

        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__

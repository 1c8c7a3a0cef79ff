"""Carries the error that a settings reader met over to its broker."""

import os
import traceback

from byleave_broker.base.errors import UsageError
from byleave_broker.reader.messages import Answer
from byleave_broker.settings.policy_sources import FaultyPolicy


def answer_for(error: Exception) -> Answer:
    if isinstance(error, FaultyPolicy):
        return Answer(usage_error=str(error), faulty=error.seen)
    if isinstance(error, UsageError):
        return Answer(usage_error=str(error))
    if isinstance(error, OSError):
        path = error.filename and os.fsdecode(error.filename)
        return Answer(os_error=(error.errno, error.strerror or str(error), path))
    return Answer(traceback="".join(traceback.format_exception(error)))


def error_in(answer: Answer) -> Exception:
    """Of an answer without findings."""
    if answer.faulty:
        fault = FaultyPolicy(answer.usage_error)
        fault.seen = answer.faulty
        return fault
    if answer.usage_error:
        return UsageError(answer.usage_error)
    if answer.os_error:
        return OSError(*answer.os_error)
    return RuntimeError(f"The settings reader failed.\n{answer.traceback}")

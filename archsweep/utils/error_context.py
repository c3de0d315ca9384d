"""Adds the location in a user's study or code to error messages."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from archsweep.utils.errors import InputError
from archsweep.utils.libraries import is_library_module

_MAX_MESSAGE_LENGTH = 500


@contextmanager
def error_context(location: str) -> Iterator[None]:
    """Re-raise any exception as an InputError whose message starts with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from error.__cause__
    except RecursionError:
        raise InputError(f"{location}: nested too deeply") from None
    except Exception as error:
        raise InputError(f"{location}: {format_exception(error)}") from error


def format_exception(error: BaseException) -> str:
    """Format `error` as one line, with the innermost traceback frame that is in user code."""
    location = ""
    for frame, line_number in walk_tb(error.__traceback__):
        if not is_library_module(sys.modules.get(frame.f_globals.get("__name__", ""))):
            location = f" (in {frame.f_code.co_qualname}, line {line_number})"
    # Keras puts ANSI bold codes in its messages.
    message = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())
    return f"{type(error).__name__}: {message[:_MAX_MESSAGE_LENGTH]}{location}"

"""Status messages. They go to standard error, because standard output carries results."""

import sys


def print_status(message: str) -> None:
    """Print `message` to standard error."""
    print(message, file=sys.stderr, flush=True)

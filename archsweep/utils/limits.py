"""Size limits, which planning enforces before any training starts."""

import sys
from functools import cache

import psutil

from archsweep.utils.errors import InputError

MAX_TRIALS = 200_000
MAX_EXAMPLES = 20_000_000
MAX_LENGTH = 100_000
MAX_STUDY_BYTES = 1_000_000
MAX_WORKERS = 1024


def check_limit(description: str, value: int, limit: int) -> None:
    """Raise InputError, starting with `description`, if `value` exceeds `limit`."""
    if value > limit:
        text = f"{value:,}" if value < 10**24 else f"over 10^{int(value.bit_length() * 0.301)}"
        raise InputError(f"{description}: {text} exceeds the limit of {limit:,}")


@cache
def _get_memory_limit() -> int:
    limit = psutil.virtual_memory().total
    if sys.platform != "win32":
        import resource

        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limit = min(limit, address_space)
    return limit


def check_memory(description: str, byte_count: float) -> None:
    """Raise InputError if `byte_count` exceeds physical memory or this process's RLIMIT_AS."""
    if byte_count > (limit := _get_memory_limit()):
        raise InputError(
            f"{description} would take about {byte_count / 2**30:,.1f} GB of memory, "
            f"which exceeds the limit of {limit / 2**30:,.1f} GB here"
        )

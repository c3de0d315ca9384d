"""The exception for invalid user input, and case-insensitive name lookup."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 40


class InputError(ValueError):
    """Invalid input. The message names the cause; the command line prints it and exits 2."""


def resolve_name(name: str, known_names: Iterable[str], description: str) -> str:
    """Return the entry of `known_names` that equals `name`, ignoring case and `-` against `_`.

    Args:
        name: The name as the user wrote it.
        known_names: The valid names.
        description: The kind of name, such as "setting", for the error message.

    Raises:
        InputError: No entry matches. The message suggests the closest one.
    """
    names = list(known_names)
    if name in names:
        return name
    names_by_folded = {option.casefold(): option for option in names}
    folded = name.strip().casefold()
    for spelling in (folded, folded.replace("-", "_"), folded.replace("_", "-")):
        if spelling in names_by_folded:
            return names_by_folded[spelling]
    anagrams = [option for option in names_by_folded if sorted(option) == sorted(folded)]
    if closest := anagrams or get_close_matches(folded, names_by_folded, n=1):
        hint = f"Did you mean {names_by_folded[closest[0]]!r}?"
    else:
        ellipsis = ", ..." if len(names) > _MAX_LISTED_NAMES else ""
        hint = f"Choose from: {', '.join(names[:_MAX_LISTED_NAMES]) or '(none)'}{ellipsis}."
    raise InputError(f"unknown {description} {name!r}. {hint}")

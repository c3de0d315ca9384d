"""Describes a code object independently of its file, line numbers and layout."""

import dis
import re
from bisect import bisect_left
from collections.abc import Iterator
from types import CodeType

_PADDING_OPCODES = {"NOP", "NOT_TAKEN", "EXTENDED_ARG"}
_RESOLVED_OPCODES = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree}
# The compiler fuses two of these only if they are on one line.
_LOCAL_ACCESS = re.compile(r"(?:LOAD|STORE)_FAST(?=_BORROW|_LOAD|_STORE|$)")


def describe_code(code: CodeType) -> list[object]:
    """Return the signature, instructions and exception handlers of `code`."""
    bytecode = dis.Bytecode(code)
    instructions: list[tuple[str, object]] = []
    offsets: list[int] = []
    jump_indices = []
    for instruction in bytecode:
        name = instruction.opname
        value = instruction.argval if instruction.opcode in _RESOLVED_OPCODES else instruction.arg
        if name in _PADDING_OPCODES:
            continue
        if instruction.jump_target is not None:
            jump_indices.append((len(instructions), instruction.jump_target))
            value = None
        if name == "STORE_NAME" and value in ("__firstlineno__", "__doc__"):
            del instructions[-1], offsets[-1]
            continue
        if len(names := _LOCAL_ACCESS.findall(name)) == 2:
            parts = list(zip(names, instruction.argval, strict=True))
        else:
            parts = [(names[0] if names else name, value)]
        instructions += parts
        offsets += [instruction.offset] * len(parts)
    jumps = [(index, bisect_left(offsets, target)) for index, target in jump_indices]
    handlers = [
        [bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)]
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
    ]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return [counts, code.co_varnames, instructions, jumps, handlers]


def iterate_global_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that `code` and the code nested in it read."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from iterate_global_names(constant)

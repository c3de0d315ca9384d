"""Renders a document as GitHub Flavored Markdown."""

import re
from collections.abc import Iterable

from archsweep.report.document import (
    Block,
    BulletList,
    Figure,
    Heading,
    Paragraph,
    Table,
    to_single_line,
)

# The source must stay readable, so a character is escaped only where it could start markup:
# `learning_rate` and `p < 0.05` are unchanged.
_INLINE_MARKUP = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])|<(?! )|&(?=#?\w+;)")
_ENTITIES = {"<": "&lt;", "&": "&amp;"}
_BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+>]))")


def escape_markdown(text: str) -> str:
    """Return `text` escaped for use in a line, a table cell or a link."""
    line = to_single_line(text)
    return _INLINE_MARKUP.sub(lambda match: _ENTITIES.get(match[0], "\\" + match[0]), line)


def render_markdown(blocks: Iterable[Block]) -> str:
    """Render `blocks`. Figures are linked by their relative paths."""
    return "\n\n".join(map(_render_block, blocks)) + "\n"


def _render_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {escape_markdown(text)}"
        case Paragraph(text):
            return "\n\n".join(map(_escape_line, re.split(r"\n\s*\n", text.strip())))
        case BulletList(items):
            return "\n".join(f"- {_escape_line(item)}" for item in items)
        case Figure(name, caption):
            return f"![{name}]({block.path})\n\n{_escape_line(caption)}"
        case Table(columns):
            rows = [
                [escape_markdown(column.title) for column in columns],
                ["---:" if column.numeric else "---" for column in columns],
                *([escape_markdown(cell) for cell in row] for row in block.iterate_rows()),
            ]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escape_line(text: str) -> str:
    return _BLOCK_MARKUP.sub(r"\1\\", escape_markdown(text), count=1)

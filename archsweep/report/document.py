"""The format-independent blocks of a report. Every string in them is plain text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    """A section heading. Level 1 is the document's title."""

    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    """Text, in which a blank line starts a new paragraph."""

    text: str


@dataclass(frozen=True)
class BulletList:
    """An unordered list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Column:
    """One column of a table."""

    title: str
    cells: Sequence[str]
    numeric: bool = False
    """Whether the cells are right-aligned, and sorted by their leading number."""


@dataclass(frozen=True)
class Table:
    """Columns of equal length."""

    columns: Sequence[Column]

    def iterate_rows(self) -> Iterator[tuple[str, ...]]:
        """Yield the cells of each row."""
        return zip(*(column.cells for column in self.columns), strict=True)


@dataclass(frozen=True)
class Figure:
    """A PNG image with a caption."""

    name: str
    """The file's stem: lowercase letters, digits and hyphens."""
    caption: str
    png: bytes

    @property
    def path(self) -> str:
        return f"figures/{self.name}.png"


type Block = Heading | Paragraph | BulletList | Table | Figure


def build_table(*columns: Column) -> Table:
    """Return a table of the non-empty `columns`, or of all if all are empty."""
    return Table([column for column in columns if any(column.cells)] or columns)


def build_mapping_table(key_title: str, mappings: Mapping[str, Mapping[str, object]]) -> Table:
    """Return a column of keys titled `key_title`, and a column for each of `mappings`, by title."""
    keys = list(dict.fromkeys(key for mapping in mappings.values() for key in mapping))
    columns = [Column(key_title, keys)]
    for title, mapping in mappings.items():
        columns.append(Column(title, [str(mapping.get(key, "")) for key in keys]))
    return Table(columns)


def to_single_line(text: str) -> str:
    """Return `text` with spaces for its line breaks and control characters."""
    if text.isprintable():
        return text.strip()
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.split())

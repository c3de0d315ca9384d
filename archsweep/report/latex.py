"""Renders tables as LaTeX."""

from collections.abc import Iterable, Mapping

from archsweep.report.document import Table, to_single_line

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # The \\ that ends a row would parse these, at the start of the next, as arguments.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "†": r"\dag{}",
    }
)


def escape_latex(text: str) -> str:
    """Return `text` on one line, with LaTeX's special characters escaped."""
    return to_single_line(text).translate(_ESCAPES)


def render_latex(tables: Mapping[str, Table]) -> str:
    """Render each of `tables`, whose keys are the captions, as a booktabs table."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for caption, table in tables.items():
        alignments = "".join("r" if column.numeric else "l" for column in table.columns)
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escape_latex(caption)}}}",
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            _render_row(column.title for column in table.columns),
            r"\midrule",
            *map(_render_row, table.iterate_rows()),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines) + "\n"


def _render_row(cells: Iterable[str]) -> str:
    return " & ".join(map(escape_latex, cells)) + r" \\"

"""Renders a document as one self-contained HTML file."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from archsweep.report.document import Block, Heading, Table


@cache
def load_template() -> Template:
    """Return the compiled page template."""
    environment = Environment(
        loader=PackageLoader("archsweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.get_template("page.html")


def render_html(blocks: Sequence[Block], full_table: Table | None = None) -> str:
    """Render `blocks`, followed by `full_table` as a sortable and filterable table."""
    headings = {index: block for index, block in enumerate(blocks) if isinstance(block, Heading)}
    return load_template().render(
        title=headings[0].text,
        sections={index: block.text for index, block in headings.items() if block.level == 2},
        blocks=[(type(block).__name__, block) for block in blocks],
        full_table=full_table and [vars(column) for column in full_table.columns],
    )

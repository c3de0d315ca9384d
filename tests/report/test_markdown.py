from html import escape as escape_html

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from archsweep.report.document import BulletList, Column, Heading, Paragraph, Table
from archsweep.report.markdown import render_markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FRAGMENTS = [*"\\`*_[]()<>|$~#&!-+=.:; a1", "amp;", "<script>", "http://a.b", "1. ", "---"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=8).map("".join).filter(str.strip))
@example("a|b")
@example("$x_1$")
def test_any_text_round_trips_through_markdown(text):
    blocks = [Heading(text), Paragraph(text), BulletList([text]), Table([Column(text, [text])])]
    html = PARSER.render(render_markdown(blocks))
    expected = escape_html(text.strip(), quote=False)
    for tag in ("h2", "p", "li", "th", "td"):
        assert f"<{tag}>{expected}</{tag}>" in html


@pytest.mark.parametrize("text", ["gru(learning_rate=0.01)", "p < 0.05", "-0.25", "R&D", "100%"])
def test_non_markup_characters_are_not_escaped(text):
    assert f"| {text} |" in render_markdown([Table([Column("a", [text])])])


def test_dollar_signs_are_escaped():
    assert render_markdown([Paragraph("$x$")]) == "\\$x\\$\n"


def test_line_break_in_cell_becomes_space():
    assert render_markdown([Table([Column("a", ["x\r\ny"])])]).splitlines()[2:] == ["| x y |"]

"""The index of a directory of reports."""

import re
from pathlib import Path
from urllib.parse import quote

from archsweep.report.markdown import escape_markdown

# A leaderboard's first section starts with its claim counts or its verdict. A # in user text is
# always escaped, so user text cannot match as a heading.
_TITLE = re.compile(r"^# (.+)", re.MULTILINE)
_SUMMARY = re.compile(r"^## (?:Claims|Verdict)\n\n(.+)", re.MULTILINE)
_SPEED_REPORTS = {"speed.md": "Speed beside other tools", "speed-gpu.md": "Speed on a GPU"}


def render_index(directory: Path) -> str:
    """Return a Markdown table of each STUDY/leaderboard.md in `directory`, with its summary."""
    lines = ["# Reports", "", "| Study | Finding |", "| --- | --- |"]
    for path in sorted(directory.glob("*/leaderboard.md")):
        if path.parent.name == "latest":  # the last pytest run, which is not committed
            continue
        text = path.read_text(encoding="utf-8")
        title, summary = _TITLE.search(text), _SUMMARY.search(text)
        name = title[1] if title else escape_markdown(path.parent.name)
        target = quote(path.relative_to(directory).as_posix())
        lines.append(f"| [{name}]({target}) | {summary[1] if summary else ''} |")
    for file_name, link_text in _SPEED_REPORTS.items():
        if (directory / file_name).is_file():
            lines += ["", f"[{link_text}]({file_name})"]
    return "\n".join(lines) + "\n"

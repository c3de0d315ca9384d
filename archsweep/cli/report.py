"""`archsweep report`: reports from stored results, and the regression gate."""

import os
from pathlib import Path

from archsweep.core.results import Results
from archsweep.report.document import Paragraph
from archsweep.report.gate import render_gate
from archsweep.report.markdown import render_markdown
from archsweep.report.side_by_side import render_side_by_side
from archsweep.report.summary import summary
from archsweep.report.write import render
from archsweep.stats.regression import check_regressions
from archsweep.storage.output_directory import Manifest
from archsweep.storage.results_reader import read_results
from archsweep.utils.console import print_status
from archsweep.utils.errors import InputError


def write_report(
    sources: list[Path], out: Path | None, against: Path | None, time_ratio: float
) -> tuple[str, bool]:
    """Write the report. Return the text to print, and whether the gate, if any, passed.

    Args:
        sources: Run directories or pytest-benchmark JSON files.
        out: The output directory. None: the only source or, with `against`, no files.
        against: The source to check for regressions against.
        time_ratio: The largest factor by which a training time may grow.
    """
    by_source = _read_sources(sources)
    runs = {
        f"{source}: {study}" if len(studies) > 1 else source: results
        for source, studies in by_source.items()
        for study, results in studies.items()
    }
    if out is None and against is None:
        if len(sources) > 1 or not sources[0].is_dir():
            raise InputError("give --out, the directory for the report")
        out = sources[0]
    text, passed = "\n\n".join(map(summary, runs.values())), True
    if against is not None:
        old_runs = read_results(against)
        gates = [_check_source(studies, old_runs, time_ratio) for studies in by_source.values()]
        text, passed = "\n".join(text for text, _ in gates), all(passed for _, passed in gates)
    if out is not None:
        files = render(*runs.values()) if len(runs) == 1 else render_side_by_side(runs)
        Manifest(out).write_files(files)
        print_status(f"Leaderboard: {out / 'leaderboard.md'}")
    return text, passed


def _check_source(
    new: dict[str, Results], old: dict[str, Results], time_ratio: float
) -> tuple[str, bool]:
    """Check the studies `new` against `old`, by name. Return the text, and whether all passed."""
    if len(new) == len(old) == 1:
        old = dict(zip(new, old.values(), strict=True))
    elif not new.keys() & old.keys():  # a run directory lacks the plugin's name for its study
        new, old = ({run.study.name: run for run in runs.values()} for runs in (new, old))
    missing, added = (
        [name for name in old if name not in new],
        [name for name in new if name not in old],
    )
    gates = [check_regressions(new[name], old[name], time_ratio) for name in new if name in old]
    sections = list(map(render_gate, gates))
    if missing:
        text = f"Studies that the new run lacks were not checked: {', '.join(missing)}."
        if added:
            text = f"Failed: {text} It has others instead: {', '.join(added)}."
        sections.insert(0, render_markdown([Paragraph(text)]))
    return "\n".join(sections), all(gate.passed for gate in gates) and not (missing and added)


def _read_sources(sources: list[Path]) -> dict[str, dict[str, Results]]:
    """Read the studies of `sources`, and name each source by its path below their common parent."""
    paths = [source.absolute() for source in sources]
    common_parent = os.path.commonpath([path.parent for path in paths])
    return {
        path.relative_to(common_parent).as_posix().removesuffix(".json"): read_results(source)
        for source, path in zip(sources, paths, strict=True)
    }

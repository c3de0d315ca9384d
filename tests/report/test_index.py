from dataclasses import replace

from archsweep.report.index import render_index
from archsweep.report.write import render


def test_index_has_summary_row_for_each_report(make_results, make_depth_entries, tmp_path):
    claim = {"kind": "reaches", "text": "Good", "value": 0.5}
    for directory, report in {"b c": {}, "a": {"claims": [claim]}, "latest": {}}.items():
        results = make_results(make_depth_entries([1]), 1, **report)
        results = replace(results, study=replace(results.study, name=f"{directory}|x"))
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "leaderboard.md").write_bytes(render(results)["leaderboard.md"])
    first, second = render_index(tmp_path).splitlines()[4:]
    assert first.startswith("| [a\\|x](a/leaderboard.md) | Of 1 claim, ")
    assert second.startswith("| [b c\\|x](b%20c/leaderboard.md) | gru(layers=1) has a test F1 of")
    (tmp_path / "speed.md").touch()
    assert "(speed.md)" in render_index(tmp_path)

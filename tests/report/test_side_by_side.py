import io

import pandas as pd

from archsweep.report.side_by_side import render_side_by_side


def test_each_source_has_one_column(make_results, make_depth_entries):
    old, new = (
        make_results(make_depth_entries([1, 2]), 2),
        make_results(make_depth_entries([2, 3]), 2, ["cycle", "other"]),
    )
    new.environment["backend"] = "jax"
    new.trials["f1"], new.trials["train_seconds"] = 0.25, 8.0
    files = render_side_by_side({"py311": old, "a|b": new})
    text = files["leaderboard.md"].decode()
    assert "| Name | py311 | a\\|b |" in text
    assert "| backend | tensorflow | jax |" in text
    assert "| gru(layers=3) |  | 0.2500 ± 0.0000 |" in text
    assert "| gru(layers=3) |  | 8.00 (measured) |" in text
    sources = pd.read_csv(io.BytesIO(files["results.csv"]))["source"]
    assert sources.value_counts().to_dict() == {"a|b": 8, "py311": 4}
    assert set(files) == {
        "results.csv",
        *(f"leaderboard.{suffix}" for suffix in ("md", "html", "tex")),
    }

import dataclasses
import io
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from archsweep.report.write import render

NAMES = ["a|b", "<script>alert(1)</script>", "=1+1", "$x_1$", "100%", "$\\nosuch{$ 名"]


def parse_leaderboard(files):
    """Return the text of leaderboard.md in `files`, and its parsed tables."""
    text, tables, is_in_cell = files["leaderboard.md"].decode(), [], False
    for token in MarkdownIt("commonmark").enable("table").parse(text):
        if token.type == "table_open":
            tables.append([])
        elif token.type == "tr_open":
            tables[-1].append([])
        elif token.type == "inline" and is_in_cell:
            assert {child.type for child in token.children} <= {"text"}
            tables[-1][-1].append("".join(child.content for child in token.children))
        is_in_cell = token.type in ("th_open", "td_open")
    return text, [pd.DataFrame(rows[1:], columns=rows[0]) for rows in tables]


def find_table(tables, column):
    return next(table for table in tables if column in table)


def list_figure_names(files):
    return {Path(path).stem for path in files if path.endswith(".png")}


def replace_study(results, **changes):
    return dataclasses.replace(results, study=dataclasses.replace(results.study, **changes))


def set_status(results, rows, status, reason):
    trials = results.trials
    trials.loc[rows, trials.filter(regex="accuracy|f1|mse|loss|tp|fp|fn|tn").columns] = np.nan
    trials.loc[rows, ["status", "reason"]] = status, reason


@pytest.fixture(scope="module")
def depth_study(make_results, make_depth_entries):
    claims = [
        {"kind": "beats", "text": "Shallow wins", "published": "0.58", "of": {"layers": 3}},
        {"kind": "beats", "text": "Deep wins", "of": {"layers": 10}},
    ]
    results = make_results(
        make_depth_entries([1, 3, 5, 8, 10]), splits=["unseen"], claims=claims, source="Study X"
    )
    return results, render(results)


def test_ranking_table_has_means_in_validation_order(depth_study):
    results, files = depth_study
    table = find_table(parse_leaderboard(files)[1], "Rank")
    groups = results.trials.groupby("configuration")
    order = groups["val_f1"].mean().sort_values(ascending=False).index
    assert list(table["Configuration"]) == list(order)
    f1 = groups["f1"].agg(["mean", "std"]).loc[order]
    assert list(table["Test F1"]) == [f"{mean:.4f} ± {sd:.4f}" for mean, sd in f1.values]
    assert list(table["Unseen F1"]) == [f"{0.9 * mean:.4f}" for mean in f1["mean"]]
    assert list(table["Against the leader"].iloc[[0, -1]]) == ["leader", "worse"]


def test_claims_precede_verdict(depth_study):
    text, tables = parse_leaderboard(depth_study[1])
    assert re.findall("^## (.+)", text, re.M)[:2] == ["Claims", "Verdict"]
    assert list(tables[0]["Verdict"]) == ["holds", "fails"]
    assert "Of 2 claims, 1 holds, 1 fails and 0 are undecided." in text
    for part in ("Study X", "Labels only", "Kruskal-Wallis", "quadratic", "| keras | 3.15.1 |"):
        assert part in text
    assert find_table(tables, "Baseline or ceiling").values[:, :2].tolist() == [
        ["baseline: constant", "0.3100"],
        ["ceiling: best possible", "0.9700"],
    ]


def test_linked_figures_are_small_pngs(depth_study):
    files = depth_study[1]
    kinds = {"by-layers", "cost", "curves", "confusion", "dunn"}
    assert list_figure_names(files) == {f"1-cycle-{kind}" for kind in kinds}
    for path in re.findall(r"!\[.*]\((.*)\)", files["leaderboard.md"].decode()):
        assert Image.open(io.BytesIO(files[path])).convert("RGB").getpixel((0, 0)) == (255,) * 3
        assert len(files[path]) < 60_000


def test_output_is_independent_of_user_rcparams(depth_study):
    import matplotlib

    with matplotlib.rc_context({"axes.facecolor": "red", "text.usetex": True}):
        assert render(depth_study[0]) == depth_study[1]


def test_names_are_escaped_in_every_format(make_results):
    entries = [
        {"configuration": name, "quality": 0.9 - index / 8} for index, name in enumerate(NAMES)
    ]
    results = make_results(entries, tasks=["../<b>"])
    results = replace_study(results, name="</title><script>")
    files = render(results)
    assert list(find_table(parse_leaderboard(files)[1], "Rank")["Configuration"]) == NAMES
    assert all(re.fullmatch(r"(figures/)?[a-z0-9-]+\.\w+", path) for path in files)

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(files["leaderboard.html"].decode())
    assert set(NAMES) <= set(texts)
    assert (tags.count("script"), tags.count("b")) == (2, 0)  # the table's data and its code

    tex = files["leaderboard.tex"].decode()
    for cell in (r"a\textbar{}b", r"\$x\_1\$", r"100\%", r"\$\textbackslash{}nosuch\{\$ 名"):
        assert f"& {cell} &" in tex
    written = pd.read_csv(io.BytesIO(files["results.csv"]))["architecture"].unique()
    assert list(written) == [name.replace("=", "'=") for name in NAMES]


def test_large_grid_lists_best_rows_and_factors(make_results, make_grid_entries):
    files = render(make_results(make_grid_entries([1, 2, 3]), 2, ["addition"], "bits"))
    text, tables = parse_leaderboard(files)
    table = find_table(tables, "Rank").set_index("Configuration")
    assert len(table) == 50
    assert table.loc["dense(hidden=32-32)", "Notation"] == "{32,32,32,32,12,12,0,0,0,0}"
    assert "Dead outputs" in table
    assert "widening" in list(find_table(tables, "Factor")["Level"])
    assert "cannot tell any pair apart" in text
    assert list_figure_names(files) == {"1-addition-all-nets", "1-addition-curves"}


def test_report_shows_tuning_structure_and_further_splits(make_results):
    entries = [
        {"configuration": name, "model": name, "structure": structure}
        | {"tuned": f"learning_rate={rate}", "learning_rate": rate, "quality": 0.4 + quality}
        for name, structure, qualities in (("a", "It knows", (0, 0.2, 0.4)), ("b", "", (0, 0.2, 0)))
        for rate, quality in zip((0.001, 0.01, 0.1), qualities, strict=True)
    ]
    splits = ["length=100", "length=20", *(f"test:n={n}" for n in range(1, 13))]
    files = render(make_results(entries, 3, splits=splits, epochs=2))
    text, tables = parse_leaderboard(files)
    assert find_table(tables, "Rank")[["Configuration", "Tuned"]].values.tolist() == [
        ["a †", "learning_rate=0.1 (at the edge)"],
        ["b", "learning_rate=0.01"],
    ]
    assert "† a is structured: It knows." in text
    assert "Validation F1 against learning_rate" in text
    assert list(find_table(tables, "length=20")) == ["Configuration", "length=20", "length=100"]
    assert list(find_table(tables, "Split")["Split"]) == [f"n={n}" for n in range(1, 13)]
    assert "1-cycle-by-length" in list_figure_names(files)
    assert len(pd.read_csv(io.BytesIO(files["splits.csv"]))) == 2 * len(splits)


def test_many_tasks_have_matrix_and_single_figure(make_results):
    entries = [{"configuration": name, "quality": 0.5} for name in ("lstm", "rnn")]
    splits = ["length=50", "length=100"]
    results = make_results(
        entries, 3, [f"t{index}" for index in range(7)], "class", splits=splits, noise=0.1
    )
    results.trials["val_accuracy"] = 1 - results.trials["accuracy"]
    files = render(results)
    on_test, on_lengths = parse_leaderboard(files)[1][:2]
    scores = results.trials.query("task == 't0' and configuration == 'rnn'")["accuracy"]
    assert on_test.shape == (7, 3)
    assert on_test["rnn"][0] == f"{scores.mean():.4f} ({scores.min():.4f})"
    assert on_lengths["rnn"][0].startswith(f"{scores.mean() * (0.9 + 0.81) / 2:.4f}")
    assert list_figure_names(files) == {"by-length"}


def test_unsuccessful_and_stopped_trials_are_listed(make_results, make_depth_entries):
    results = make_results(make_depth_entries([1, 2, 3, 4]), 2, epochs=2, reference="gru(layers=2)")
    results = replace_study(results, planned=20)
    set_status(results, [0], "diverged", "the loss is NaN")
    set_status(results, [2, 3], "stopped", "halved")
    set_status(results, [6, 7], "failed", "OSError: '/home/someone/data/x.csv'")
    files = render(results)
    text, tables = parse_leaderboard(files)
    assert "This report is partial: 8 of 20 trials have ended." in text
    assert "The reference, gru(layers=2), has no score here." in text
    assert list(find_table(tables, "Rank")["Note"]) == [
        *("", "1 of 2 diverged or failed", "2 of 2 diverged or failed", "stopped")
    ]
    assert list(find_table(tables, "Reason")["Reason"]) == [
        *("the loss is NaN", "OSError: 'x.csv'", "halved")
    ]
    assert not any(b"someone" in content for content in files.values())


@pytest.mark.parametrize("columns", ["all", "required"])
def test_report_with_only_failed_trials(make_results, make_depth_entries, columns):
    results = make_results(make_depth_entries([1, 2]), 2)
    set_status(results, slice(None), "failed", "no")
    if columns == "required":
        required_columns = [
            "trial",
            "task",
            "model",
            "architecture",
            "configuration",
            "seed",
            "status",
            "reason",
        ]
        results = dataclasses.replace(results, trials=results.trials[required_columns])
    files = render(results)
    assert "No configuration has a score." in parse_leaderboard(files)[0]
    assert not list_figure_names(files)


def test_report_without_trials(make_results, make_depth_entries):
    empty = dict.fromkeys(["trials", "scores", "curves", "baselines"], pd.DataFrame())
    files = render(dataclasses.replace(make_results(make_depth_entries()), **empty))
    assert "No trial has ended." in parse_leaderboard(files)[0]
    assert files["results.csv"].startswith(b"task,model,")


def test_report_with_real_targets_and_equal_scores(make_results):
    entries = [{"configuration": name, "quality": 0.5} for name in "abc"]
    text, tables = parse_leaderboard(
        render(make_results(entries, 2, kind="real", noise=0, epochs=1))
    )
    assert {"Test MSE", "Test MAE", "Test R²"} <= set(find_table(tables, "Rank"))
    assert "No test is possible" in text
    assert not re.search(r"\bnan\b", text)


def test_heavy_libraries_are_imported_lazily_and_preloaded():
    script = """
import sys
from conftest import create_results, list_depth_entries
from archsweep.report.summary import summary
from archsweep.report.write import preload_modules, render
def list_heavy_modules():
    return {"matplotlib", "scipy.stats", "scipy", "scikit_posthocs"} & set(sys.modules)
summary(create_results(list_depth_entries(), 3))
preload_modules(1, 1)
render(create_results(list_depth_entries([1]), 1))
assert not list_heavy_modules(), list_heavy_modules()
preload_modules(2, 1)
render(create_results(list_depth_entries([1, 2]), 1, kind="real", epochs=1))
assert list_heavy_modules() == {"matplotlib", "scipy"}, list_heavy_modules()
preload_modules(4, 2)
assert len(list_heavy_modules()) == 4
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.data())
def test_any_partial_run_can_be_rendered(make_results, data):
    entries = [
        {
            "configuration": f"gru(layers={layers}, norm={norm})",
            "layers": layers,
            "norm": norm,
            "quality": 0.5,
        }
        for layers in (0, 2)
        for norm in (False, True)
    ]
    entries.append({"configuration": "dense", "hidden": "8-4", "widths": [8, 4], "quality": 0.4})
    kind = data.draw(st.sampled_from(["label", "bits", "real"]))
    results = make_results(
        entries, 2, kind=kind, epochs=3, splits=["unseen", "length=5", "length=9"]
    )
    status_strategy = st.sampled_from(["ok", "ok", "absent", "diverged", "failed", "stopped"])
    statuses = pd.Series(data.draw(st.lists(status_strategy, min_size=10, max_size=10)))
    set_status(results, statuses != "ok", "", "why")
    results.curves.loc[::4, "val_loss"] = np.inf
    trials = results.trials.assign(status=statuses)[statuses != "absent"]
    files = render(dataclasses.replace(results, trials=trials))
    assert len(pd.read_csv(io.BytesIO(files["results.csv"]))) == len(trials)
    assert not re.search(r"\b(nan|None)\b", parse_leaderboard(files)[0])

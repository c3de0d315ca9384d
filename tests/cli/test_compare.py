import json
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from archsweep.cli.compare import compare_groups
from archsweep.utils.errors import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
TRIALS_PATH = FIXTURES / "cycle-depth-trials.csv"


@pytest.fixture
def compare_text(tmp_path):
    def compare(text, by=("g",), metric="y", **options):
        (tmp_path / "t.csv").write_text(text.replace(" ", "\n"))
        if metric == "y":
            options.setdefault("lower_is_better", False)
        comparison = compare_groups(tmp_path / "t.csv", list(by), metric, **options)
        return json.loads(
            json.dumps(comparison.to_json(), allow_nan=False)
        ), comparison.to_markdown()

    return compare


@pytest.mark.parametrize(
    ("metric", "expected_statistics", "levene"),
    [
        ("accuracy", [61.789, 0.587, 29.703, 0.748], approx(0.118, abs=5e-4)),
        ("f1", [65.907, 0.632, 25.635, 0.719], approx(0.00028, abs=5e-6)),
    ],
)
def test_statistics_match_published_values(metric, expected_statistics, levene):
    output = compare_groups(TRIALS_PATH, ["layers"], metric).to_json()
    kruskal, anova = output["kruskal"], output["anova"]
    actual = [kruskal["h"], kruskal["epsilon_squared"], anova["f"], anova["eta_squared"]]
    assert actual == approx(expected_statistics, abs=5e-4)
    assert output["levene"]["p"] == levene
    assert [group["name"] for group in output["groups"]] == [str(n) for n in range(1, 11)]

    published = pd.read_csv(FIXTURES / "cycle-depth-dunn.csv", dtype=str).query("metric == @metric")
    expected = {(first, second): p for _, first, second, p in published.itertuples(index=False)}
    if metric == "f1":
        expected["1", "7"] = "0.447"  # misprinted as 0
    else:
        expected["4", "10"] = "0.0065"  # printed as 0.007: 0.00648, rounded twice
    assert len(output["dunn"]) == len(expected) == 45
    for pair in output["dunn"]:
        p = expected[pair["a"], pair["b"]]
        assert pair["p"] < 0.001 if p == "<0.001" else pair["p"] == approx(float(p), abs=5e-4)


def test_outliers_and_trend_match_published_values():
    output = compare_groups(TRIALS_PATH, ["layers"], "accuracy").to_json()
    assert sum(len(group["outliers"]) for group in output["groups"]) == 9
    assert output["trends"][0]["peak"] == approx(2.57, abs=0.005)
    assert output["trends"][0]["r_squared"] == approx(0.932, abs=5e-4)


def test_spreadsheet_export_matches_clean_file(tmp_path):
    text = (
        pd.read_csv(TRIALS_PATH).rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    )
    (tmp_path / "t.csv").write_text("Versuche für März\n\n" + text + ";;;\n", "utf-16")
    clean, exported = (
        compare_groups(path, ["layers"], "f1", "trial")
        for path in (TRIALS_PATH, tmp_path / "t.csv")
    )
    assert exported.to_json() == clean.to_json()


def test_empty_cells_are_counted_and_excluded(compare_text):
    complete, _ = compare_text("g,y a,1 a,2 a,4 b,3 b,5 b,7")
    incomplete, markdown = compare_text("g,y a,1 a,2 a, a,4 b,3 b,5 b,7 a,inf c,")
    assert [(group["n"], group["missing"]) for group in incomplete["groups"]] == [
        (3, 2),
        (3, 0),
        (0, 1),
    ]
    assert (incomplete["dunn"], incomplete["kruskal"]) == (complete["dunn"], complete["kruskal"])
    assert "2 of a, 1 of c" in markdown


@pytest.mark.parametrize("rows", ["a,1 a,1 b,1 b,1", "a,1 a,2", "a,1 b,2", "a, b,"])
def test_degenerate_tables_skip_all_tests(compare_text, rows):
    output, markdown = compare_text("g,y " + rows)
    assert [output[test] for test in ("kruskal", "anova", "levene", "dunn", "winner")] == [None] * 5
    assert "No test is possible" in markdown


def test_block_pairs_rows_and_loss_is_minimized(compare_text):
    text = "g,seed,val_loss a,0,1 a,1,5 a,2,9 b,2,10.1 b,1,6 b,0,1.9"
    assert compare_text(text, metric="val_loss")[0]["winner"] is None
    assert compare_text(text, metric="val_loss", block="seed")[0]["winner"] == "a"
    assert (
        compare_text(text, metric="val_loss", block="seed", lower_is_better=False)[0]["winner"]
        == "b"
    )


def test_duplicate_seeds_are_not_treated_as_independent(compare_text):
    text = "g,rate,seed,y " + " ".join(
        f"{g},{rate},{seed},{seed + rate}" for g in "ab" for rate in (10, 2) for seed in (0, 1)
    )
    assert "not independent" in compare_text(text)[0]["notes"][0]
    assert compare_text(text, block="seed")[0]["groups"][0]["n"] == 2
    names = [group["name"] for group in compare_text(text, by=["g", "rate"])[0]["groups"]]
    assert names == ["g=a, rate=2", "g=a, rate=10", "g=b, rate=2", "g=b, rate=10"]


def test_stopped_rows_are_excluded_and_names_are_escaped(compare_text):
    output, markdown = compare_text("g,status,y a|b,ok,1 a|b,ok,2 <script>,ok,3 <script>,stopped,9")
    assert output["groups"][0]["mean"] == 3
    assert "<script>" not in markdown
    assert "a|b" not in markdown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "z"}, "unknown reference"),
        ({"margin": -1}, "margin"),
        ({"correction": "sidak"}, "unknown correction"),
        ({"block": "g"}, "different columns"),
        ({"block": "s"}, "line 3: the block 's' is empty"),
    ],
)
def test_invalid_options_are_rejected(compare_text, options, message):
    with pytest.raises(InputError, match=message):
        compare_text("g,s,y a,1,1 b,,2", **options)


@pytest.mark.parametrize(
    ("metric", "sign", "direction"),
    [("logloss", 1, "lower"), ("valLoss", 1, "lower"), ("neg_mean_squared_error", -1, "higher")],
)
def test_first_line_states_direction(compare_text, metric, sign, direction):
    scores = [("good", 0.2), ("good", 0.21), ("bad", 0.9), ("bad", 0.91)]
    rows = " ".join(f"{group},{sign * score}" for group, score in scores)
    output, markdown = compare_text(f"g,{metric} {rows}", metric=metric)
    assert output["winner"] == "good"
    assert f"({direction} is better)" in markdown.splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--metric value", "--lower-is-better or --higher-is-better"),
        ("--metric dice", "--lower-is-better or --higher-is-better"),
        ("--metric value --lower-is-better --higher-is-better", "only one of"),
        ("--metric f1 --metric value", "--metric takes one value"),
        ("--metric f1 --block value --block dice", "--block takes one value"),
        ("--metric f1 --reference a --reference b", "--reference takes one value"),
    ],
)
def test_ambiguous_arguments_exit_2(run_cli, tmp_path, arguments, message):
    (tmp_path / "t.csv").write_text("g,value,dice,f1\na,1,1,1\nb,0,0,0\n")
    status, _, error = run_cli("compare", str(tmp_path / "t.csv"), "--by", "g", *arguments.split())
    assert status == 2
    assert message in error


@pytest.mark.parametrize("column", ["state", "Status"])
@pytest.mark.parametrize(
    "state", ["PRUNED", "FAIL", "running", "WAITING", "KILLED", "crashed", "failed", "Stopped"]
)
def test_unfinished_rows_are_excluded_and_counted(compare_text, column, state):
    output, _ = compare_text(f"g,{column},y a,COMPLETE,2 b,finished,1 b,{state},9 b,{state},8")
    assert output["leader"] == "a"
    assert f"{state} are left out: 2, from line 4." in output["notes"][0]


def test_each_task_is_compared_separately(compare_text):
    text = "task,g,y p,a,9 p,a,8 p,b,1 p,b,2 q,a,1 q,a,2 q,b,3 q,b,4 r,b,1"
    output, markdown = compare_text(text, reference="a")
    assert [task["leader"] for task in output["tasks"].values()] == ["a", "b", "b"]
    assert output["tasks"]["p"] == compare_text(text[: text.index(" q")], reference="a")[0]
    assert "has no score" in output["tasks"]["r"]["notes"][0]
    assert "## q" in markdown
    assert compare_text(text, block="task")[0]["leader"] == "a"
    assert len(compare_text(text, by=["task", "g"])[0]["groups"]) == 5
    with pytest.raises(InputError, match="unknown reference"):
        compare_text(text, reference="z")


@pytest.mark.parametrize("block", [None, "seed"])
def test_tie_is_called_tie(compare_text, block):
    text = "g,seed,y a,0,0.9 a,1,0.8 b,0,0.9 b,1,0.8 c,0,0.1 c,1,0.01"
    output, markdown = compare_text(text, block=block)
    assert "It is a tie with b." in output["verdict"]
    assert "| tie |" in markdown
    assert "1,000" not in markdown
    assert "tie with b" in compare_text("g,y a,1 a,1 b,1 b,1")[0]["verdict"]


def test_difference_interval_is_clipped_unless_scores_exceed_bounds(compare_text):
    [difference] = compare_text("g,f1 a,1 a,0.1 b,0 b,0.7", metric="f1")[0]["differences"]
    assert (difference["low"], difference["high"]) == (-1, 1)
    [difference] = compare_text("g,f1 a,90 a,91 b,60 b,61", metric="f1")[0]["differences"]
    assert difference["low"] < -30 < difference["high"] < -20

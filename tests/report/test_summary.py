from archsweep.report.summary import summary


def test_summary_rows_are_aligned(make_results, make_depth_entries):
    title, *table, constant, _ = summary(
        make_results(make_depth_entries(), noise=0), rows=3
    ).splitlines()
    assert title == "cycle: 10 configurations, by validation F1; higher is better"
    assert len(table) == 4
    assert len({len(line) for line in table}) == 1
    assert table[1].split()[:4] == ["1", "gru(layers=3)", "0.7000", "0.7000"]
    assert constant.strip() == "baseline: constant: test F1 0.3100"


def test_control_characters_in_names_are_removed(make_results):
    assert "\x1b" not in summary(make_results([{"configuration": "a\x1b[2J", "quality": 0.5}]))

import numpy as np
import pandas as pd
from scikit_posthocs import posthoc_dunn
from scipy import stats

from archsweep.report.markdown import render_markdown
from archsweep.report.statistics import build_analysis_blocks
from archsweep.stats.analysis import analyze_scores
from archsweep.stats.score_matrix import ScoreMatrix


def make_groups(count):
    values = np.random.default_rng(0).normal(size=(10, count)) + np.arange(count)
    return pd.DataFrame(values).rename(columns=str)


def test_statistics_match_scipy():
    values = make_groups(3)
    text = render_markdown(
        build_analysis_blocks(analyze_scores(ScoreMatrix(values)), "score", "group", 100)
    )
    assert f"H = {stats.kruskal(*values.T.values).statistic:.3f}" in text
    assert f"F = {stats.f_oneway(*values.T.values).statistic:.3f}" in text
    p = posthoc_dunn(values.T.values.tolist(), p_adjust="bonferroni").to_numpy()
    assert f"| 2 | {p[2, 0]:.3f} | {p[2, 1]:.3f} |" in text
    low, high = stats.ttest_rel(values["0"], values["2"]).confidence_interval()
    assert f"({low:.4f} to {high:.4f})" in text


def test_many_groups_list_pairs_instead_of_matrix():
    text = render_markdown(
        build_analysis_blocks(analyze_scores(ScoreMatrix(make_groups(15))), "score", "group", 5)
    )
    assert "the first 5 of 15 groups" in text
    assert "The clearest 5:" in text
    assert "| 0 | 14 |" in text

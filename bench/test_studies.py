"""The built-in studies as benchmarks: one entry for each configuration on each task."""

import pytest

from archsweep.cli.lr_find import run_range_test
from archsweep.planning.study_file import list_built_in_studies


@pytest.mark.archsweep("quick", profile="quick")
def test_quick(sweep):
    assert (sweep["status"] == "ok").all()


def _create_paper_test(study):
    @pytest.mark.archsweep(study, profile="paper", out="reports")
    def test_study(sweep):
        assert set(sweep["status"]) <= {"ok", "diverged", "stopped"}

    return test_study


for _study in sorted(list_built_in_studies().keys() - {"quick"}):
    globals()[f"test_{_study.replace('-', '_')}"] = _create_paper_test(_study)


@pytest.mark.archsweep(profile="paper")
def test_range_test(output_directory):
    study = "cycle-learning-rate"
    suggestions = run_range_test(study, output_directory / study, {})
    assert suggestions["lowest"].notna().all()

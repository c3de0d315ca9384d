"""Fixtures of the benchmarks, and the update of reports/README.md after a profile writes there."""

from pathlib import Path

import pytest

from archsweep.report.index import render_index

REPORTS_DIRECTORY = Path(__file__).parent.parent / "reports"


@pytest.fixture(scope="session")
def output_directory(pytestconfig):
    """Return the directory of `--archsweep-out`, or reports/ by default."""
    return Path(pytestconfig.getoption("archsweep_out") or REPORTS_DIRECTORY)


@pytest.fixture(scope="session")
def reports_directory():
    """Return the directory of the committed reports."""
    return REPORTS_DIRECTORY


def pytest_unconfigure(config):
    writes_reports = config.getoption("archsweep_profile") != "quick"
    if writes_reports and not config.getoption("archsweep_out") and not config.option.collectonly:
        (REPORTS_DIRECTORY / "README.md").write_text(render_index(REPORTS_DIRECTORY), "utf-8")

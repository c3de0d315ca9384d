"""The pytest hooks. Without the marker, they do and import nothing.

@pytest.mark.archsweep("study.toml")
def test_study(sweep):
    assert sweep["f1"].mean() > 0.5
"""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import pandas as pd
    from pytest_benchmark.fixture import BenchmarkFixture

    from archsweep.pytest_plugin.benchmarking import BenchmarkRun

_RUN_KEY = pytest.StashKey["BenchmarkRun"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("archsweep")
    group.addoption(
        "--archsweep-profile",
        default="quick",
        help="The marker's profile to run: quick (default), paper, speed or coverage.",
    )
    group.addoption(
        "--archsweep-out", metavar="DIR", help="Where leaderboards go (default: reports/latest)."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "archsweep(study, profile=None, out=None, overrides=None): the study that the `sweep` "
        "fixture benchmarks, one entry for each configuration on each task.",
    )


def _get_run(config: pytest.Config) -> BenchmarkRun:
    if _RUN_KEY not in config.stash:
        from archsweep.pytest_plugin.benchmarking import BenchmarkRun

        config.stash[_RUN_KEY] = BenchmarkRun(config)
    return config.stash[_RUN_KEY]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("archsweep")
    if (
        marker is not None
        and "sweep" in metafunc.fixturenames
        and _is_selected(metafunc.config, marker)
    ):
        entries = _get_run(metafunc.config).list_entries(
            marker, Path(metafunc.definition.path).parent
        )
        metafunc.parametrize("sweep", entries, indirect=True, ids=[entry.id for entry in entries])


def _is_selected(config: pytest.Config, marker: pytest.Mark) -> bool:
    return marker.kwargs.get("profile") in (None, config.getoption("archsweep_profile"))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    markers = {item: item.get_closest_marker("archsweep") for item in items}
    if deselected := {
        item for item, mark in markers.items() if mark and not _is_selected(config, mark)
    }:
        config.hook.pytest_deselected(items=list(deselected))
        items[:] = [item for item in items if item not in deselected]


@pytest.fixture
def sweep(request: pytest.FixtureRequest, benchmark: BenchmarkFixture) -> pd.DataFrame:
    """The trials of one configuration on one task, newly trained and recorded as a benchmark."""
    if not hasattr(request, "param"):
        pytest.fail("the sweep fixture needs @pytest.mark.archsweep(STUDY)", pytrace=False)
    return _get_run(request.config).measure_entry(request.param, request.session, benchmark)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Under xdist, the workers store the trials and the controller writes the reports."""
    if directories := getattr(node, "workeroutput", {}).get("archsweep"):
        _get_run(node.config).directories.update(map(Path, directories))


@pytest.hookimpl(tryfirst=True, wrapper=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None]:
    if _RUN_KEY in session.config.stash:
        session.config.stash[_RUN_KEY].write_reports(session)
    return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_json(config: pytest.Config, output_json: dict[str, object]) -> None:
    if _RUN_KEY in config.stash:
        output_json["archsweep"] = config.stash[_RUN_KEY].metadata


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if _RUN_KEY in config.stash and config.stash[_RUN_KEY].summary_lines:
        terminalreporter.section("archsweep")
        terminalreporter.line("\n".join(config.stash[_RUN_KEY].summary_lines))

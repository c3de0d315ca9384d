"""The manual's examples work."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from archsweep.planning.plan import create_plan
from archsweep.planning.study_file import load_study

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return blocks


def test_study_examples_have_trials(tmp_path):
    for text in read_code_blocks("studies.md", "toml") + read_code_blocks("../README.md", "toml"):
        (tmp_path / "study.toml").write_text(text)
        assert create_plan(load_study(tmp_path / "study.toml")).trials


def test_python_and_pytest_examples_run(pytester, trained_keys, write_study):
    script, suite = read_code_blocks("studies.md", "python")
    exec(script, scope := {})
    assert list(scope["results"].trials["status"]) == ["ok"] * 6
    pytester.makefile(".toml", study=write_study().read_text())
    pytester.makepyfile(suite)
    pytester.runpytest_inprocess().assert_outcomes(passed=2)


def test_plugin_examples_run(run_cli, tmp_path, monkeypatch):
    (module, script), (study,) = (
        read_code_blocks("plugins.md", "python"),
        read_code_blocks("plugins.md", "toml"),
    )
    (tmp_path / "mine.py").write_text(module)
    (tmp_path / "study.toml").write_text(study)
    assert run_cli("run", "study.toml")[0] == 0
    assert run_cli("export", "results", "--out", "m.keras")[0] == 0
    (tmp_path / "q.jsonl").write_text('{"input": [0, 0, 0]}\n{"input": [1, 1, 1]}')
    assert re.findall(r'"prediction": (\d)', run_cli("predict", "m.keras", "q.jsonl")[1]) == [
        "1",
        "0",
    ]
    monkeypatch.syspath_prepend(tmp_path)
    exec(script, scope := {})
    del sys.modules["mine"]
    assert scope["results"].trials["f1"][0] > 0.9


@pytest.mark.slow
def test_export_example_runs(run_cli):
    for line in read_code_blocks("results.md", "sh")[0].splitlines():
        command, _, file = line.partition(" > ")
        status, out, err = run_cli(*shlex.split(command)[1:])
        assert status == 0, err
        if file:
            Path(file).write_text(out)
    assert out.count('"prediction"') == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_lowest_versions_match_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["cluster"]
    bounds = [re.sub(r"\[.*\]|,.*", "", line).replace(">=", "==") for line in requirements]
    assert (ROOT / ".ci" / "lowest.txt").read_text().splitlines()[1:] == bounds

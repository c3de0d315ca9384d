import os
import shutil

import pytest

from archsweep.report.write import render

webdriver = pytest.importorskip("selenium.webdriver")
CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and its driver")
INJECTED_NAME = "</script><img src=x onerror=document.title='run'>"


@pytest.fixture(scope="module")
def results(make_results, make_grid_entries):
    entries = [*make_grid_entries(), {"configuration": INJECTED_NAME, "quality": 0.9}]
    return make_results(entries, 1, ["addition", "multiplication"], "bits", epochs=1)


@pytest.fixture(scope="module")
def browser_session(results, tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    (directory / "alone.html").write_bytes(render(results)["leaderboard.html"])
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += [f"user-data-dir={directory / 'profile'}", "window-size=1400,1000"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        yield browser, (directory / "alone.html").as_uri()


@pytest.fixture
def browser(browser_session):
    browser, page_uri = browser_session
    browser.get(page_uri)
    yield browser
    assert browser.get_log("browser") == []


def find_element(browser, selector):
    return browser.find_element("css selector", selector)


def get_column_cells(browser, title):
    script = """
        const titles = [...document.querySelectorAll("#all th")].map((th) => th.textContent);
        const rows = [...document.querySelectorAll("#all tbody tr")];
        return rows.map((row) => row.cells[titles.indexOf(arguments[0])].textContent);"""
    return browser.execute_script(script, title)


def test_page_is_self_contained_and_escapes_names(browser):
    widths = browser.execute_script("return [...document.images].map((i) => i.naturalWidth)")
    assert len(widths) == 2
    assert min(widths) > 500
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.title == "example"
    assert get_column_cells(browser, "Configuration")[0] == INJECTED_NAME


def test_numeric_column_sorts_numerically_over_all_rows(browser, results):
    expected = [f"{count:,}" for count in sorted(results.trials["parameters"].astype(int))]
    button = browser.find_element("xpath", "//button[.='Parameters']")
    button.click()
    assert get_column_cells(browser, "Parameters") == expected[:200]
    button.click()
    find_element(browser, "#more").click()
    assert get_column_cells(browser, "Parameters") == expected[::-1][:800]


def test_search_and_column_filter_combine(browser, results):
    assert find_element(browser, "#count").text == "3110 of 3110 rows"
    find_element(browser, "#search").send_keys("MULTI 32-12")
    find_element(browser, "[aria-label='Filter Parameters']").send_keys("<1,500")
    expected = results.trials.query("task == 'multiplication' and parameters < 1500")
    expected = [name for name in expected["configuration"] if "32-12" in name]
    assert expected
    assert sorted(get_column_cells(browser, "Configuration")) == sorted(expected)

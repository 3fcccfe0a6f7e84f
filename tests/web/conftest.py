import pytest
from browsing import HURRY, chromium
from serving import Server


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        yield driver


@pytest.fixture
def browser(needs, request):
    """A new tab, since a browser takes a second to start."""
    needs("chromium")
    needs("chromedriver")
    driver = request.getfixturevalue("running")
    (first,) = driver.window_handles
    driver.switch_to.new_window("tab")
    yield driver
    for tab in set(driver.window_handles) - {first}:
        driver.switch_to.window(tab)
        driver.close()
    driver.switch_to.window(first)
    driver.get_log("browser")


@pytest.fixture
def visit(repo, browser):
    """Opens a page of the repository's dashboard."""
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": HURRY})
    server = Server.start(repo)
    browser.get(server.url)

    def go(path):
        browser.get(f"http://127.0.0.1:{server.port}{path}")

    go.server = server
    return go

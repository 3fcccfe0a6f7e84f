import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
import turns
from drafts import Drafts
from harness import CHECK, CONFIG, LINES, UNIT, Folder, spawned
from hypothesis import settings
from promises import IS_SOAK
from serving import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# The fork server starts before it is given this process's sys.path.
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("support"))

GITCONFIG = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
GITCONFIG += f"defaultRefFormat = {os.environ['REF_FORMAT']}\n" if "REF_FORMAT" in os.environ else ""
GITCONFIG += "[maintenance]\nauto = false\n[receive]\nautogc = false\n"  # or each commit and push starts one more git
MEMORY = "/dev/shm"


def pytest_configure():
    """Scratch repositories go in memory if there is room. On a disk, syncing and deleting them takes minutes."""
    if os.access(MEMORY, os.W_OK):
        stats = os.statvfs(MEMORY)
        if stats.f_bavail * stats.f_frsize > 2**31 and not stats.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)


def pytest_collection_modifyitems(config, items):
    spare = set() if IS_SOAK else set(turns.spare(items))
    config.hook.pytest_deselected(items=list(spare))
    items[:] = [item for item in items if item not in spare]


@pytest.fixture
def home(tmp_path):
    """An empty folder, with a HOME and a git config of its own."""
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.gitconfig").write_text(GITCONFIG)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"HOME": str(tmp_path / "home"), "PATH": path, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C.UTF-8"}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # a scratch project's pytest needs none of this environment's plugins
    yield Folder(tmp_path, env | {"GIT_EDITOR": "true", "GIT_CEILING_DIRECTORIES": str(tmp_path.parent)})
    while spawned:
        spawned.pop().kill()


@pytest.fixture
def empty(home):
    home.git("init", "-q", "shop")
    return home.at("shop")


@pytest.fixture
def repo(empty):
    """A project whose one check fails when a text file says BROKEN."""
    empty.commit({"app.txt": LINES, "check.sh": CHECK, ".gitignore": ".env\n*.log\nbuild/\n", CONFIG: UNIT}, "Begin")
    return empty


@pytest.fixture(scope="module")
def drafts(tmp_path_factory):
    return Drafts(tmp_path_factory.mktemp("drafts"))


@pytest.fixture
def docker_is_down(repo):
    """Gives a config whose check needs it."""
    repo.write({"../bin/docker": "#!/bin/sh\necho The daemon is down >&2; exit 1\n"})
    repo.env["PATH"] = f"{repo.path.parent}/bin:{repo.env['PATH']}"
    return f'{UNIT}isolation = {{ mode = "container", image = "none", engine = "docker" }}\n'


@pytest.fixture
def needs():
    def require(program):
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return require


@pytest.fixture(scope="session")
def running_browser(tmp_path_factory):
    from browsing import chromium  # selenium is slow to import

    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        yield driver


@pytest.fixture
def browser(needs, request):
    """A new tab, since a browser takes a second to start."""
    needs("chromium")
    needs("chromedriver")
    driver = request.getfixturevalue("running_browser")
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
    from browsing import HURRY

    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": HURRY})
    server = Server.start(repo)
    browser.get(server.url)

    def go(path):
        browser.get(f"http://127.0.0.1:{server.port}{path}")

    go.server = server
    return go


@pytest.fixture
def with_submodule(repo, home):
    home.git("init", "-q", "library")
    home.at("library").commit({"lib.txt": "one\n", ".gitignore": "*.log\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "vendor/lib")
    repo.configure(UNIT + '[checks.lib]\nrun = "test -s vendor/lib/lib.txt && mkdir vendor/lib/litter"\nretries = 0\n')
    return repo


WRAPPER = """#!/bin/sh
if [ -n "$KILL_AT" ]; then case "$*" in *$KILL_AT*)
    echo >> "$HOME/seen"
    if [ "$(wc -l < "$HOME/seen")" -eq "$KILL_COUNT" ]; then
        [ "$KILL_WHEN" = before ] || {git} "$@"
        kill -9 $PPID
        exit 1
    fi
esac; fi
exec {git} "$@"
"""


@pytest.fixture
def crash(repo, tmp_path):
    repo.write({"../bin/git": WRAPPER.format(git=shutil.which("git"))})
    repo.env["PATH"] = f"{tmp_path}/bin:{repo.env['PATH']}"

    def run(point, *args):
        when, count, call = point.split(" ", 2)
        assert repo.loop(*args, KILL_WHEN=when, KILL_COUNT=count, KILL_AT=call).status == -9

    return run


@pytest.fixture
def clone(repo, home):
    """Gives `repo` a bare origin, and makes further clones of that."""
    home.git("clone", "-q", "--bare", "shop", "origin.git")
    repo.git("remote", "add", "-f", "origin", "../origin.git")

    def make(name, *options):
        home.git("clone", "-q", *options, f"file://{home.path}/origin.git", name)
        return home.at(name)

    return make


def pytest_terminal_summary(terminalreporter):
    """What the tests of faults have counted."""
    totals = Counter()
    for report in terminalreporter.getreports("passed"):
        totals.update(dict(report.user_properties).get("figures", {}))
    for name, value in totals.items() if IS_SOAK else ():
        terminalreporter.write_line(f"{name}: {value:,}")

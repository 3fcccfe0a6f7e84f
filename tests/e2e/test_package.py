import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import msgspec
from commands import every_command, options
from harness import CONFIG, UNIT
from serving import Server

from gitloop.policy import config, load, values
from gitloop.runs.plan import planfile
from gitloop.runs.plan.schema import Plan, PlanTask

ROOT = Path(__file__).parents[2]


def test_the_wheel_works_outside_the_checkout_hooks_included(repo, tmp_path, needs):
    needs("man")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    place = tmp_path / "a venv"
    venv.create(place, symlinks=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        place / "bin/python",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True)
    # The dependencies come from this environment; its editable gitloop doesn't, since nested .pth files are not read.
    (next(place.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    repo.env["PATH"] = f"{place}/bin:{repo.env['PATH']}"
    assert str(place) in repo.sh("python -c 'import gitloop; print(gitloop.__file__)'").out
    assert "GIT-LOOP(1)" in (manual := repo.sh("git loop --help").out)
    assert "--allowed-signers FILE" in manual
    assert Server.start(repo, place / "bin/gitloop").get("/").status == 200
    repo.sh("gitloop completion bash")
    repo.configure(UNIT + 'stage = "commit"\n')
    repo.sh('git loop init && cd "$(git loop start cart)" && echo BROKEN > app.txt && ! git commit -qam Bad')
    repo.at("../shop.loop/cart").sh("echo fine > app.txt && git commit -qam Good && git land")
    assert repo.read("app.txt") == "fine\n"
    assert str(place) in repo.git("config", "loop.python")


def test_the_projects_own_config_is_valid_and_names_what_exists():
    own = load.parse((ROOT / CONFIG).read_bytes())
    assert own.staged("commit", "land")
    tests = [path for check in own.checks.values() for path in check.tests]
    scripts = re.findall(r"scripts/[\w-]+", (ROOT / CONFIG).read_text())
    files = [str(path.relative_to(ROOT)) for place in ("*", ".ci/*", "[!.]*/**/*") for path in ROOT.glob(place)]
    for patterns in (own.protect, own.worktree.setup_inputs, tests, scripts):
        assert patterns
        assert [each for each in patterns if not any(map(values.matcher([each]), files))] == []


def test_the_docs_name_every_command_option_and_key():
    commands = every_command()
    long_options = {option for each in commands.values() for option in options(each) if option.startswith("--")}
    manual = (ROOT / "docs/reference.md").read_text()
    assert [
        word for word in [*filter(None, commands), *long_options] if not re.search(rf"[`\[ ]{word}\b", manual)
    ] == []
    kinds = [kind for kind in vars(config).values() if isinstance(kind, type) and issubclass(kind, msgspec.Struct)]
    keys = [key for kind in kinds if kind.__module__ == config.__name__ for key in kind.__struct_fields__]
    assert {"protect", "setup_inputs", "junit"} <= set(keys)
    assert [key for key in keys if not re.search(rf"[`\[]{key}\b", manual)] == []
    pages = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("config", "worktrees", "landing", "isolation"))
    examples = [load.parse(example.encode()) for example in re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)]
    assert any(example.checks for example in examples)


def test_the_docs_name_every_key_of_isolation_and_clusters():
    manual = (ROOT / "docs/reference.md").read_text()
    for kind in (config.Isolation, config.Cluster):
        assert [key for key in kind.__struct_fields__ if not re.search(rf"`{key}`|\n{key} =", manual)] == []


def test_the_docs_name_every_key_of_a_plan(tmp_path):
    manual = (ROOT / "docs/reference.md").read_text()
    assert [
        key for key in (*Plan.__struct_fields__, *PlanTask.__struct_fields__) if not re.search(rf"[`\[]{key}\b", manual)
    ] == []
    (tmp_path / "plan.toml").write_text(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/runs.md").read_text(), re.DOTALL)[1]
    )
    assert planfile.load(tmp_path / "plan.toml", config.Config()).task

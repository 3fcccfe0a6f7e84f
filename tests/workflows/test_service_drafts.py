"""Services drafted from containers: read from compose files, and started for real."""

import os
import shlex
import shutil
import textwrap
from glob import glob

import msgspec
import pytest
import tomlkit
from harness import LANDED, finish, is_running, pause, runs, wait_for
from plans import plan

from gitloop.toolchains import settings
from gitloop.toolchains.judge.tree import Tree
from gitloop.workflows import compose, dotenv, services, stores
from gitloop.workflows.model import Container

OWN = "127.0.0.1:$GITLOOP_PORT"
PROJECT = {
    ".env": "PASSWORD=changethis # soon\nDATABASE_URL=postgresql://postgres:${PASSWORD}@localhost:5432/app\n",
    "compose.yml": """
        services:
          db:
            image: postgres:${VERSION:-18}
            environment: ["POSTGRES_PASSWORD=${PASSWORD:?unset}", POSTGRES_DB=app]
          admin: {image: adminer, depends_on: [db]}
          backend: {image: "backend:latest", build: .}
          cache: {image: redis, profiles: [extra], command: redis-server --save ''}
    """,
    "compose.override.yml": """
        services:
          db: {ports: ["5432:5432"], environment: {POSTGRES_DB: app, DEBUG: true}}
          mail: {image: axllent/mailpit, ports: [{published: 8025, target: 80}, 1025]}
    """,
    "ci/.env": "TAG=7",
    "ci/own.yml": "services: {one: {image: 'redis:$TAG'}, two: {image: mongo, profiles: [more]}}",
    "ci/broken.yml": "services: [",
    "ci/odd.yml": "services: {a: 3}",
}
DB = Container(
    name="db",
    image="postgres:18",
    source="compose.yml",
    variables={"POSTGRES_PASSWORD": "changethis", "POSTGRES_DB": "app", "DEBUG": "true"},
    ports=["5432:5432"],
    hosts=["db"],
)


@pytest.fixture
def tree(drafts):
    def of(files):
        return Tree(drafts.repo, drafts.tree({k: textwrap.dedent(v) for k, v in files.items()}), settings.read_any)

    return of


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """It has git, and a Docker client that gets no answer."""
    (tmp_path / "git").symlink_to(shutil.which("git"))
    (tmp_path / "docker").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(stores, "_DEBIANS_POSTGRES", str(tmp_path / "none"))


def container(image, **keys):
    return Container(name="db", image=image, source="ci.yml", **keys)


@pytest.mark.parametrize(
    ("command", "images"),
    [
        ("docker compose up -d db mail", ["postgres:18", "axllent/mailpit"]),
        ("sudo docker-compose -p x up admin --wait --wait-timeout 9", ["adminer", "postgres:18"]),
        ("docker compose up -d --no-deps admin", ["adminer"]),
        ("docker compose up -d cache", ["redis"]),
        ("docker compose -f ci/own.yml up -d", ["redis:7"]),
        ("podman compose --file=ci/own.yml --profile more up --detach", ["redis:7", "mongo"]),
        ("docker compose down -v --remove-orphans", []),
        ("docker compose -f missing.yml logs", []),
        ("docker rm -f db", []),
        ("docker run --rm -dp 6379:6379 redis:7", ["redis:7"]),
        ("docker compose up -d", None),
        ("docker compose up db", None),
        ("docker compose up -d unknown", None),
        ("docker compose exec db psql", None),
        ("docker compose -f compose.yml up -d mail", None),
        ("docker compose -f ci/broken.yml up -d", None),
        ("docker compose -f ci/odd.yml up -d", None),
        ("docker compose -f ../outside.yml up -d", None),
        ("docker run --rm alpine true", None),
        ("docker run -d $IMAGE", None),
        ("docker build .", None),
        ("", None),
    ],
)
def test_what_a_command_starts(tree, command, images):
    found = compose.containers(tree(PROJECT), "", shlex.split(command))
    assert (found and [each.image for each in found]) == images


def test_overrides_and_the_env_file_are_filled_in_from_any_folder(tree):
    db, mail, cache = compose.containers(tree(PROJECT), "ci", shlex.split("docker compose up -d db mail cache"))
    assert (db, mail.ports, cache.arguments) == (DB, ["8025:80", "1025"], ["redis-server", "--save", ""])
    assert (compose.data_stores(tree(PROJECT)), compose.data_stores(tree({"a": ""}))) == ([DB], [])


def test_a_plain_run(tree):
    words = shlex.split("docker run -d --name pg -e A=b=c --env=D=e -e UNSET -p5433:5432 postgres -c fsync=off")
    (found,) = compose.containers(tree(PROJECT), "", words)
    assert (found.name, found.hosts, found.variables) == ("pg", ["pg"], {"A": "b=c", "D": "e"})
    assert (found.ports, found.arguments) == (["5433:5432"], ["-c", "fsync=off"])


def test_an_env_file():
    text = """export A=1\n# B=2\nC='$A'\nD="$A \\" \\$A"\nE=\nF=${E:-${A}}${E-x}${A:+y}$$$HOME"""
    assert dotenv.parse(text) == {"A": "1", "C": "$A", "D": '1 " $A', "E": "", "F": "1y$"}


@pytest.mark.parametrize(
    ("given", "moved"),
    [
        ({"U": "postgres://u:p@localhost:5433/x?a=b"}, {"U": f"postgres://u:p@{OWN}/x?a=b"}),
        ({"U": "postgresql+psycopg://db/x"}, {"U": f"postgresql+psycopg://{OWN}/x"}),
        ({"U": "jdbc:postgresql://db:5432/$NAME", "NAME": "x"}, {"U": f"jdbc:postgresql://{OWN}/x"}),
        ({"U": "postgres://db:db@db/db"}, {"U": f"postgres://db:db@{OWN}/db"}),
        ({"U": "u:p@tcp(127.0.0.1:5433)/x"}, {"U": f"u:p@tcp({OWN})/x"}),
        ({"U": "host=localhost port=5433 user=u"}, {"U": "host=127.0.0.1 port=$GITLOOP_PORT user=u"}),
        ({"X_HOST": "localhost", "X_PORT": "5433"}, {"X_HOST": "127.0.0.1", "X_PORT": "$GITLOOP_PORT"}),
        ({"POSTGRES_SERVER": "db"}, {"POSTGRES_SERVER": "127.0.0.1", "POSTGRES_PORT": "$GITLOOP_PORT"}),
        ({"DB_PORT": "5433"}, {"DB_PORT": "$GITLOOP_PORT"}),
        ({"U": "postgres://localhost:5432/x", "V": "http://localhost/", "W": "postgres://db.example.com/x"}, {}),
        ({"SMTP_HOST": "localhost", "A_HOST": "example.com", "A_PORT": "5433", "USER": "db"}, {}),
        ({"MONGODB_HOST": "localhost", "M": "mysql://localhost/x", "P": "postgres://localhost/x"}, {}),
    ],
)
def test_variables_that_point_at_it_are_moved(tree, bare_machine, given, moved):
    service = services.draft(container("postgres", ports=["5433:5432"], hosts=["db"]), given, tree({"a": ""})).service
    assert {name: value for name, value in service.variables.items() if not name.startswith("PG")} == moved


def test_the_jobs_variables_win_over_the_env_file_and_the_standard_ones(tree, bare_machine):
    variables = services.draft(DB, {"DATABASE_URL": "sqlite://", "PGUSER": "other"}, tree(PROJECT)).service.variables
    assert list(variables) == ["PGHOST", "PGPORT", "PGPASSWORD", "PGDATABASE"]


def configure(repo, service, run, more=""):
    check = {"run": run, "services": ["db"], "retries": 0}
    repo.configure(tomlkit.dumps({"services": {"db": msgspec.to_builtins(service)}, "checks": {"unit": check}}) + more)


def test_without_a_way_to_start_it_a_store_keeps_the_check_from_running(repo, tree, bare_machine):
    service, lacks = services.draft(DB, {}, tree(PROJECT))
    assert lacks == "postgres:18 needs PostgreSQL installed, or Docker or podman running"
    configure(repo, service, "true")
    repo.branch("cart", {"cart": "x"})
    result = repo.land("cart").result
    assert (result["code"], result["output"]) == ("check-error", f"Fill in this service's start command: {lacks}")
    other = services.draft(container("axllent/mailpit"), {}, tree(PROJECT))
    assert other == (None, "axllent/mailpit needs Docker or podman running")


@pytest.fixture
def postgres(needs):
    needs("psql")
    if not glob("/usr/lib/postgresql/*/bin/initdb"):
        needs("initdb")


@pytest.mark.slow
def test_two_candidates_at_once_have_a_postgres_each_and_a_crash_leaves_none(repo, tree, postgres, tmp_path):
    sql = "psql $DATABASE_URL -v ON_ERROR_STOP=1 -Atq -c 'create table t ()' -c 'show data_directory' >> ~/data"
    configure(
        repo, services.draft(DB, {}, tree(PROJECT)).service, f"{sql} && {{ {pause(tmp_path)}; }} && psql -c 'table t'"
    )
    for name in "ab":
        repo.branch(name, {name: "x"})
    killed, other = repo.spawn("check", "a"), repo.spawn("check", "b")
    wait_for(lambda: runs(tmp_path / "begun") == 2)
    folders = repo.read("../home/data").splitlines()
    pids = [repo.read(f"{folder}/postmaster.pid").split()[0] for folder in folders]
    killed.kill()
    wait_for(lambda: sum(map(is_running, pids)) == 1)
    repo.loop("status")
    assert sum(map(os.path.exists, folders)) == 1
    repo.write({"../go": ""})
    assert finish(other).status == 0
    assert not any([*map(is_running, pids), *map(os.path.exists, folders)])


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["worktree", "sandbox"])
def test_a_worker_has_postgres_with_the_login_that_was_asked_for(repo, tree, postgres, needs, isolation):
    needs("bwrap")
    login = {"POSTGRES_USER": "a-b", "POSTGRES_PASSWORD": "$x '`y`\\n", "POSTGRES_DB": 'my "db'}
    service = services.draft(container("postgres", variables=login), {}, tree({"a": ""})).service
    configure(repo, service, "psql -c '' && ! PGPASSWORD=wrong psql -c ''", "[sandbox]\nnetwork = false\n")
    task = {"id": "a", "run": "psql -Atc \"select user, current_database(), current_setting('listen_addresses')\" > a"}
    assert repo.loop("run", plan(repo, task), "--isolation", isolation).status == 0
    assert repo.show("a") == 'a-b|my "db|127.0.0.1'


@pytest.mark.slow
def test_debians_postgres_is_found_outside_path(repo, tree, monkeypatch):
    if not glob("/usr/lib/postgresql/*/bin/initdb"):
        pytest.skip("PostgreSQL is not from Debian")
    folders = [folder for folder in os.get_exec_path() if not shutil.which("initdb", path=folder)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    configure(repo, services.draft(container("postgres"), {}, tree({"a": ""})).service, "psql -c ''")
    repo.branch("cart", {"cart": "x"})
    assert repo.land("cart", PATH=os.environ["PATH"]).verdict == LANDED


@pytest.mark.slow
def test_redis(repo, tree, needs):
    needs("redis-server")
    cache = container("redis:7", arguments=["redis-server", "--port", "6379", "--databases", "2"])
    run = "redis-cli -u $CACHE config get databases | grep -x 2"
    configure(repo, services.draft(cache, {"CACHE": "redis://localhost/1"}, tree({"a": ""})).service, run)
    repo.branch("cart", {"cart": "x"})
    assert repo.land("cart").verdict == LANDED


@pytest.mark.slow
@pytest.mark.parametrize(("image", "server"), [("mysql", "mysqld"), ("mariadb", "mariadbd")])
def test_mysql_and_mariadb(repo, tree, image, server):
    if not shutil.which(server) or (image == "mysql" and shutil.which("mariadbd")):
        pytest.skip(f"{server} is not installed")
    login = {"MYSQL_ROOT_PASSWORD": "top", "MYSQL_USER": "u", "MYSQL_PASSWORD": "it's$x", "MYSQL_DATABASE": "my-db"}
    client = f"{image} --no-defaults --protocol=tcp"
    run = f"{client} -uu -pit\\'s\\$x my-db -e 'create table t (a int)' && {client} -uroot -ptop my-db -e 'desc t'"
    configure(repo, services.draft(container(image, variables=login), {}, tree({"a": ""})).service, run)
    repo.branch("cart", {"cart": "x"})
    assert repo.land("cart").verdict == LANDED

"""The databases and other stores of data that are known by their image, and how to start each without a container."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from glob import glob
from typing import NamedTuple

from gitloop.policy.config import Service
from gitloop.workflows.model import Container

HOST, PORT = "127.0.0.1", "$GITLOOP_PORT"
_DEBIANS_POSTGRES = "/usr/lib/postgresql/*/bin"


class Store(NamedTuple):
    title: str
    images: str  # a pattern for the last part of their names
    port: int
    words: str  # a pattern for its URLs' schemes, and for a part of its variables' names
    ready: str = ""  # a command for inside its container
    variables: Callable[[Container], dict[str, str]] = lambda _: {}  # that its clients read
    program: Callable[[Container], Service | None] | None = None  # gives None if this machine lacks it


def repository(image: str) -> str:
    """Without its tag or digest."""
    return re.sub(r":[^/]*$", "", image.partition("@")[0])


def of(image: str) -> Store | None:
    name = repository(image).rpartition("/")[2]
    return next((store for store in _STORES if re.fullmatch(store.images, name)), None)


def escaped(text: str) -> str:
    """For a value of `variables`."""
    return text.replace("$", "$$")


def _setting(container: Container, *names: str) -> str:
    return next(filter(None, map(container.variables.get, names)), "")


def _options(container: Container, program: str) -> list[str] | None:
    """Its arguments for the server. None if they are something else, such as a script or a file in the container."""
    words = container.arguments
    words = words[1:] if words and re.fullmatch(program, words[0]) else words
    is_plain = not words or (words[0].startswith("-") and not any(re.search(r"(^|=)/", word) for word in words))
    return words if is_plain else None


def _line(start: str, options: list[str], end: str) -> str:
    """Where an option is given twice, the last counts."""
    return " ".join([start, *map(shlex.quote, options), end])


def _script(*lines: str) -> str:
    return "\n".join(["set -e", *filter(None, lines)]) + "\n"


def _printed(*lines: str) -> str:
    return f"printf '%s\\n' {shlex.join(lines)}"


def _postgres_login(container: Container) -> tuple[str, str, str]:
    user = _setting(container, "POSTGRES_USER", "POSTGRESQL_USERNAME") or "postgres"
    password = _setting(container, "POSTGRES_PASSWORD", "POSTGRESQL_PASSWORD")
    return user, password, _setting(container, "POSTGRES_DB", "POSTGRESQL_DATABASE") or user


def _postgres_variables(container: Container) -> dict[str, str]:
    login = zip(("PGUSER", "PGPASSWORD", "PGDATABASE"), _postgres_login(container), strict=True)
    return {"PGHOST": HOST, "PGPORT": PORT} | {name: escaped(value) for name, value in login if value}


def _postgres(container: Container) -> Service | None:
    options = _options(container, "postgres")
    is_on_path = all(map(shutil.which, ("initdb", "postgres")))
    if options is None or not (is_on_path or glob(f"{_DEBIANS_POSTGRES}/initdb")):
        return None
    user, password, database = _postgres_login(container)
    initdb = f"initdb -D . -U {shlex.quote(user)} -E UTF8 --no-sync"
    if password and _setting(container, "POSTGRES_HOST_AUTH_METHOD") != "trust":
        initdb = f"{_printed(password)} | {initdb} -A scram-sha-256 --pwfile /dev/stdin"
    else:
        initdb += " -A trust"
    create = _printed('CREATE DATABASE "{}"'.format(database.replace('"', '""')))
    start = _script(
        "" if is_on_path else f'PATH="$(ls -dv {_DEBIANS_POSTGRES} | tail -1):$PATH"',
        'cd "$GITLOOP_DATA"',
        initdb,
        "" if database == "postgres" else f"{create} | postgres --single -D . postgres",
        _line("exec postgres -D . -F", options, f"-h {HOST} -p {PORT} -k ''"),
    )
    return Service(start, ready=f"pg_isready -h {HOST} -p {PORT}", unprivileged=True)


def _redis_variables(container: Container) -> dict[str, str]:
    has_password = "--requirepass" in container.arguments or _setting(container, "REDIS_PASSWORD")
    return {"REDIS_HOST": HOST, "REDIS_PORT": PORT} | ({} if has_password else {"REDIS_URL": f"redis://{HOST}:{PORT}"})


def _redis(container: Container) -> Service | None:
    programs = sorted(["redis-server", "valkey-server"], key=lambda name: name.partition("-")[0] not in container.image)
    program = next(filter(shutil.which, programs), None)
    options = _options(container, "(redis|valkey)-server")
    if not program or options is None:
        return None
    password = _setting(container, "REDIS_PASSWORD", "VALKEY_PASSWORD")
    if password and "bitnami" in container.image:  # the official image ignores it
        options = [*options, "--requirepass", password]
    return Service(_line(f"exec {program}", options, f'--bind {HOST} --port {PORT} --dir "$GITLOOP_DATA"'))


def _mysql_variables(container: Container) -> dict[str, str]:
    return {"MYSQL_HOST": HOST, "MYSQL_PORT": PORT, "MYSQL_TCP_PORT": PORT}


def _mysql_statements(container: Container) -> list[str]:
    def setting(name: str, quote: str = "'") -> str:
        value = _setting(container, f"MARIADB_{name}", f"MYSQL_{name}")
        text = value.replace("\\", "\\\\") if quote == "'" else value
        return f"{quote}{text.replace(quote, quote * 2)}{quote}" if value else ""

    user, database, nothing = setting("USER"), setting("DATABASE", "`"), "''"
    statements = [f"ALTER USER root@localhost IDENTIFIED BY {setting('ROOT_PASSWORD') or nothing};"]
    if database:
        statements.append(f"CREATE DATABASE IF NOT EXISTS {database};")
    if user and user != "'root'":
        statements.append(f"CREATE USER {user} IDENTIFIED BY {setting('PASSWORD') or nothing};")
        if database:
            statements.append(f"GRANT ALL ON {database}.* TO {user};")
    return statements


def _mysql_like(container: Container, program: str, install: str, last: str = "") -> Service | None:
    options = _options(container, "mysqld|mariadbd")
    if options is None or not _in_path_or_sbin(program):
        return None
    own = '--no-defaults --datadir="$PWD/db"'
    start = _script(
        "" if shutil.which(program) else 'PATH="$PATH:/usr/sbin"',
        'cd "$GITLOOP_DATA"',
        install.format(own),
        "cat > init.sql <<'END'",
        *(statement.replace("\n", "\\n") for statement in _mysql_statements(container)),
        "END",
        _line(
            f'exec {program} {own} --init-file="$PWD/init.sql"',
            options,
            f"--bind-address={HOST} --port={PORT} --socket=socket{last}",
        ),
    )
    return Service(start, unprivileged=True)


def _in_path_or_sbin(program: str) -> str | None:
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


def _mysql(container: Container) -> Service | None:
    program = _in_path_or_sbin("mysqld")
    if not program or b"MariaDB" in subprocess.run([program, "--version"], capture_output=True).stdout:
        return None
    return _mysql_like(container, "mysqld", "mysqld {} --initialize-insecure", " --loose-mysqlx=OFF")


def _mariadb(container: Container) -> Service | None:
    install = "mariadb-install-db {} --auth-root-authentication-method=normal --skip-test-db"
    return _mysql_like(container, "mariadbd", install)


_POSTGRES = Store(
    "PostgreSQL", "postgres|postgresql", 5432, "postgis|postgres|pg|db|database|sql", f"pg_isready -h {HOST}"
)._replace(variables=_postgres_variables)
_MYSQL = Store(
    "MySQL", "mysql|mysql-server", 3306, "mysql|maria|db|database|sql", f"mysqladmin ping -h {HOST}"
)._replace(variables=_mysql_variables)
_REDIS = Store("Redis or Valkey", "redis|valkey", 6379, "redis|valkey", variables=_redis_variables)
_STORES = [
    _POSTGRES._replace(program=_postgres),
    _POSTGRES._replace(title="PostgreSQL with this image's extensions", images="postgis|pgvector|timescaledb(-ha)?"),
    _REDIS._replace(program=_redis),
    _REDIS._replace(title="Redis with this image's modules", images="redis-stack(-server)?"),
    _MYSQL._replace(program=_mysql),
    _MYSQL._replace(title="MariaDB", images="mariadb", ready=f"mariadb-admin ping -h {HOST}", program=_mariadb),
    Store("MongoDB", "mongo|mongodb(-community-server)?", 27017, "mongo"),
    Store("Memcached", "memcached", 11211, "memcache"),
    Store("Elasticsearch", "elasticsearch", 9200, "elastic"),
    Store("OpenSearch", "opensearch", 9200, "opensearch|elastic"),
    Store("ClickHouse", "clickhouse(-server)?", 8123, "clickhouse"),
    Store("CockroachDB", "cockroach", 26257, "cockroach"),
    Store("Cassandra", "cassandra", 9042, "cassandra"),
    Store("CouchDB", "couchdb", 5984, "couch"),
    Store("Neo4j", "neo4j", 7687, "neo4j|bolt"),
    Store("RabbitMQ", "rabbitmq", 5672, "rabbit|amqp"),
    Store("MinIO", "minio", 9000, "minio"),
]

"""Whose token is in a variable. A token names no server, so another of the user's variables has to."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from gitloop.errors import command

# These are the variables of tea, of Forgejo's runner, and of gh.
_NAMED_BY = {
    "GITEA_TOKEN": ("GITEA_INSTANCE_URL", "GITEA_SERVER_URL"),
    "FORGEJO_TOKEN": ("FORGEJO_SERVER_URL",),
    "GH_TOKEN": ("GH_HOST",),
    "GITHUB_TOKEN": ("GH_HOST",),
    "GH_ENTERPRISE_TOKEN": ("GH_HOST",),
    "GITHUB_ENTERPRISE_TOKEN": ("GH_HOST",),
}
_PORTS = {"http": 80, "https": 443}


def is_within(url: str, site: str) -> bool:
    """Whether it has the site's scheme, host and port, and lies at or below its path."""
    try:
        (origin, path), (own_origin, own_path) = _parts(url), _parts(site)
    except ValueError:  # such as a port that is no number
        return False
    return origin == own_origin and path[: len(own_path)] == own_path and ".." not in path


def _parts(url: str) -> tuple[tuple[str, str | None, int | None], list[str]]:
    parts = urlsplit(url if "://" in url else f"https://{url}")
    origin = parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme)
    return origin, [name for name in parts.path.split("/") if name]


def server_of(variable: str, env: Mapping[str, str]) -> str | None:
    """The server that the user has tied this variable's token to."""
    is_for_github_com = variable in ("GH_TOKEN", "GITHUB_TOKEN")
    named = next(filter(None, (env.get(name, "").strip() for name in _NAMED_BY[variable])), None)
    if is_for_github_com and named and not named.lower().endswith(("github.com", ".ghe.com")):
        named = None  # gh reads the enterprise variables for such a host
    # Every forge's Actions name their own server in GITHUB_SERVER_URL.
    is_other_forges_job = "true" in (env.get("GITEA_ACTIONS"), env.get("FORGEJO_ACTIONS"))
    if variable.startswith(("GITEA_", "FORGEJO_")):
        return named or (env.get("GITHUB_SERVER_URL") if is_other_forges_job else None)
    return named or env.get("GITHUB_SERVER_URL") or ("github.com" if is_for_github_com else None)


def is_for(variable: str, site: str, env: Mapping[str, str]) -> bool:
    server = server_of(variable, env)
    return bool(server and is_within(site, server) and is_within(server, site))


def advice(variables: tuple[str, ...], site: str, value: str, env: Mapping[str, str]) -> str:
    """For a refusal. It is no next step, since those are run unread, and only the user knows whose token it is."""
    unsent = next((name for name in variables if env.get(name) and not is_for(name, site, env)), None)
    if not unsent:
        return ""
    server = server_of(unsent, env)
    cause = f"it is for {server}" if server else "nothing says which server it is for"
    tie = command("export", f"{_NAMED_BY[unsent][0]}={value}")
    return f" {unsent} was not sent, because {cause}. Only if it was made on this server, say so: {tie}"

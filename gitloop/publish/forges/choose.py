"""Which forge a remote is on."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from gitloop.errors import UsageError
from gitloop.git.repo import Repo
from gitloop.publish.forges.gitea import Gitea
from gitloop.publish.forges.github import GitHub
from gitloop.publish.forges.rest import Forge

_KINDS = ("github", "gitea", "forgejo", "none")
_KNOWN_HOSTS = {"github.com": "github", "ssh.github.com": "github", "codeberg.org": "forgejo", "gitea.com": "gitea"}


class Address(NamedTuple):
    site: str  # on the web, perhaps with a login
    project: str
    is_http: bool  # then `site` is no guess

    @property
    def host(self) -> str:
        return urlsplit(self.site).hostname or ""

    @property
    def page(self) -> str:
        """The project's own."""
        return f"{re.sub('(?<=://)[^/]*@', '', self.site)}/{self.project}"


def address_of(repo: Repo, remote: str) -> Address | None:
    """By its URL as it is written, or else as `insteadOf` rewrites it."""
    written = repo.git.config(f"remote.{remote}.url") or ""
    rewritten = repo.git.text("remote", "get-url", "--", remote, check=False)
    found = list(filter(None, map(_parsed, (written, rewritten))))
    site = repo.setting("loop.forgeurl")
    if site and found:
        return Address(site.rstrip("/"), found[0].project, True)
    # An SSH host without a dot is an alias, which says nothing of the forge's address.
    return next((each for each in found if each.is_http or "." in each.host), None)


def _parsed(url: str) -> Address | None:
    path = r"(?P<project>[^/:]+/[^/]+?)(\.git)?/*"
    if found := re.fullmatch(rf"(?P<site>https?://[^/\[\]]+(/.*)?)/{path}", url):
        return Address(found["site"], found["project"], True)
    if found := re.fullmatch(rf"(ssh://)?([^/@]+@)?(?P<host>[\w-]+(\.[\w-]+)*)(:\d+/|:/?|(?(1)/|:)){path}", url):
        return Address(f"https://{found['host'].replace('ssh.github.com', 'github.com')}", found["project"], False)
    return None


def named_kind(repo: Repo, address: Address) -> str | None:
    """Without asking the server."""
    kind = repo.setting("loop.forge")
    if kind is not None and kind not in _KINDS:
        message = f'loop.forge is "{kind}". It must be one of {", ".join(_KINDS)}.'
        raise UsageError("bad-usage", message, "git config --unset loop.forge")
    return kind or _KNOWN_HOSTS.get(address.host) or ("github" if address.host == os.environ.get("GH_HOST") else None)


def forge_of(repo: Repo, remote: str, timeout: float = 60) -> Forge | None:
    """None if it is no forge that gitloop knows."""
    address = address_of(repo, remote)
    kind = named_kind(repo, address) if address else None
    if not address or kind == "none":
        return None
    if kind == "github":
        return GitHub(address.host, address.project, timeout)
    gitea = Gitea(repo.git, address.site, address.project, timeout)
    return gitea if kind or (address.is_http and gitea.is_there()) else None

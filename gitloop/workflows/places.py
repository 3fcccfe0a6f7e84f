"""Where CI is described. Every landing asks, so this imports no reader."""

from gitloop.git import trees
from gitloop.git.repo import Repo

GITHUB_FOLDERS = (".github/workflows", ".gitea/workflows", ".forgejo/workflows")
GITLAB_FILE = ".gitlab-ci.yml"


def may_describe_ci(path: str) -> bool:
    """An action, or a file that GitLab includes, may be anywhere."""
    return path.endswith((".yml", ".yaml"))


def has_ci(repo: Repo, commit: str) -> bool:
    return bool(trees.entries(repo, commit, *GITHUB_FOLDERS, GITLAB_FILE))

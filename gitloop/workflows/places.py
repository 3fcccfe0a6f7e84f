"""Where CI is described. Every landing asks, so this imports no reader."""

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.config import CONFIG

GITHUB_FOLDERS = (".github/workflows", ".gitea/workflows", ".forgejo/workflows")
GITLAB_FILE = ".gitlab-ci.yml"


def may_describe_ci(path: str) -> bool:
    """An action, or a file that GitLab includes, may be anywhere."""
    return path.endswith((".yml", ".yaml"))


def has_ci(repo: Repo, commit: str) -> bool:
    return bool(trees.entries(repo, commit, *GITHUB_FOLDERS, GITLAB_FILE))


def last_taken(repo: Repo, tip: str) -> str | None:
    """The last commit in which the config gained or lost a check."""
    return next(
        iter(repo.git.words("log", "-1", "--first-parent", "--format=%H", "-S[checks.", tip, "--", CONFIG)), None
    )

import pytest

from gitloop.git.repo import Repo
from gitloop.toolchains import versions
from gitloop.toolchains.project import Project
from gitloop.workflows import offer, reading


@pytest.fixture
def offered(empty, monkeypatch):
    """What a project with these files asks for, on a machine with Python 3.11 and Node.js 20."""
    here = {versions.PYTHON: (3, 11), "node --version": (20, 1)}
    monkeypatch.setattr(versions, "here", lambda command: here.get(command, ()))

    def offered(files):
        tip = empty.commit(files)
        repo = Repo(empty.path / ".git", empty.path / ".git", empty.path)
        return offer.of(Project.at(empty.path), reading.tree_of(repo, tip), "main")

    return offered


@pytest.fixture
def runs(offered):
    return lambda files: [each.check.run for each in offered(files).drafts]

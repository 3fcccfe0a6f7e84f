"""A node's work comes back to a worktree that someone has used meanwhile."""

import pytest
from ledgers import opened

from gitloop.errors import LoopError
from gitloop.git import worktrees
from gitloop.workers import placed


def test_an_edit_in_the_way_stays_and_the_nodes_work_is_saved(repo):
    sent, returned = repo.rev(), repo.branch("node", {"app.txt": "the node's"})
    repo.write({"app.txt": "mine"})
    with pytest.raises(LoopError, match="in the way of the node's work"):
        placed._update_files(opened(repo), worktrees.main(opened(repo)), sent, returned)
    assert repo.read("app.txt") == "mine"
    assert [repo.rev(ref) for ref in repo.refs("refs/gitloop/returned")] == [returned]


def test_an_index_with_a_conflict_has_nothing_of_its_own_to_save(repo):
    repo.sh("echo one > app.txt; git stash -q; echo two > app.txt; git commit -qam Two; ! git stash pop")
    state = placed._State(repo.rev(), repo.rev())
    placed._save_staged(opened(repo), worktrees.main(opened(repo)), state, state)
    assert repo.refs("refs/gitloop/returned") == []

"""Parts of a page that can't be worked out, or no longer."""

import pytest
from harness import wait_for
from ledgers import opened

from gitloop.errors import Blocked
from gitloop.receipts.record import HeldFile
from gitloop.runs.state.events import TurnEnd
from gitloop.web import asks, diffs
from gitloop.web.slow import Slow

LOST = "1" * 40


def test_commits_and_files_that_are_gone_have_no_diff(repo):
    git = opened(repo)
    assert diffs.between(git, repo.rev(), LOST, 9) is None
    assert diffs.of_hold(git, (HeldFile("a", f"100644 {LOST}", f"100644 {LOST}"),), 9) is None
    card = asks.card(git, asks.Ask("", None, "cart", "main", TurnEnd(kind="ask", head=LOST), ""), 9)
    assert (card.commits, card.held, card.whole) == ([], None, None)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("error", "told"), [(Blocked("busy", "It is busy."), "It is busy."), (KeyError(), "a fault")])
def test_slow_work_that_fails_is_told_and_tried_again(error, told):
    outcomes = [error]

    def work():
        if outcomes:
            raise outcomes.pop()
        return "done"

    slow = Slow(work)
    assert slow.get("key") is None
    wait_for(lambda: told in slow.trouble)
    wait_for(lambda: slow.get("key") == "done" and not slow.trouble)

"""How the report opens: what could come back, what is unguarded, and where."""

import pytest
from harness import LANDED
from shops import BUGGY, FIX, PROOF, RIGHT, change, stage_bug

from gitloop.escapes.reports import to_do
from gitloop.escapes.reports.to_do import FixedFile, KnownFix, Period


def known(name, at="2026-01-01", paths=("a.py",), has_test=False, **keys):
    return KnownFix(name * 40, None, name, at, list(paths), has_test, **keys)


def test_what_is_listed_and_where_it_clusters():
    fixes = [
        known("a", replayed="missed"),
        known("b", has_test=True, lost="its fix has been undone"),
        known("c", replayed="caught", paths=["a.py", "b.py", "gone.py"]),
        known("d", has_rule=True, paths=["b.py", "gone.py"]),
        known("e", replayed="stale", paths=["once.py"]),
        known("f", has_test=True, replayed="missed"),
    ]
    assert [each.summary for each in to_do.could_come_back(fixes)] == ["b", "a", "f"]
    assert [each.summary for each in to_do.unguarded(fixes)] == ["a", "e"]
    assert ["replay" in each.next for each in to_do.unguarded(fixes)] == [True, False]
    assert to_do.clusters(fixes, lambda path: path != "gone.py") == [
        FixedFile("a.py", 4, 1, 3),
        FixedFile("b.py", 2, 0, 0),
    ]


def test_the_trend_has_every_month_or_else_every_year():
    fixes = [known("a", "2025-12-31"), known("b", "2026-02-01"), known("c", "2026-02-28", has_test=True)]
    assert to_do.trend(fixes) == [Period("2025-12", 0, 1), Period("2026-01", 0, 0), Period("2026-02", 1, 1)]
    older = known("d", "2024-01-01", has_test=True)
    assert to_do.trend([*fixes, older]) == [Period("2024", 1, 0), Period("2025", 0, 1), Period("2026", 1, 1)]


def listed(repo, key):
    return [each["summary"] for each in repo.loop("escape", "report").data[key]]


@pytest.mark.slow
def test_on_the_first_day_history_tells_and_no_check_runs(empty):
    empty.commit({"shop.py": BUGGY}, "Begin")
    assert "No fix is recorded" in empty.text("escape", "report").out
    empty.commit(FIX, "Fix the limit")
    bare = empty.commit({"shop.py": RIGHT.replace("10", "20")}, "fix: the tax")
    ran = empty.loop("escape", "report")
    assert [each["fix"] for each in ran.data["unguarded_fixes"]] == [bare]
    assert ran.data["clusters"] == [{"path": "shop.py", "fixes": 2, "unguarded": 1, "could_come_back": 0}]
    assert ran.json["next"] == [to_do.FIND]
    for form in ("text", "markdown"):
        text = empty.text("escape", "report", "--format", form).out
        order = ["1 of 2 fixes", "Bugs that could come back", f"`{to_do.FIND}`", "fix: the tax", "Where fixes cluster"]
        assert sorted(order, key=text.index) == order
        assert not any(word in text for word in ("label", "%", "rate"))


@pytest.mark.slow
def test_a_fix_is_unguarded_until_a_record_has_its_test(repo):
    bug = stage_bug(repo)
    fix = change(repo, "bare", ({"shop.py": RIGHT}, "fix: free at fifty")).rev("HEAD")
    assert repo.land("bare").verdict == LANDED
    assert listed(repo, "unguarded_fixes") == ["fix: free at fifty"]
    task = change(repo, "test", ({"test_shop.py": PROOF}, "Test the limit"))
    task.loop("escape", "declare", "--fix", fix, "--of", bug.origin)
    task.commit({})
    assert repo.land("test").verdict == LANDED
    data = repo.loop("escape", "report").data
    assert (data["unguarded_fixes"], data["fixes"], len(data["records"])) == ([], 1, 1)


@pytest.mark.slow
def test_a_declared_fix_without_a_test_that_was_undone_could_come_back(repo):
    bug = stage_bug(repo)
    task = change(repo, "work", ({"shop.py": RIGHT}, "Charge nothing at fifty"))
    task.loop("escape", "declare", "--of", bug.origin)
    task.commit({})
    assert repo.land("work").verdict == LANDED
    repo.commit({"shop.py": f"{RIGHT}# more\n"})
    assert (listed(repo, "could_come_back"), listed(repo, "unguarded_fixes")) == ([], ["Charge nothing at fifty"])
    repo.commit({"shop.py": BUGGY})
    assert listed(repo, "could_come_back") == ["Charge nothing at fifty"]


@pytest.mark.slow
def test_what_a_replay_missed_is_listed_until_a_record_has_its_test(repo):
    bug = stage_bug(repo)
    missed = repo.commit({"shop.py": RIGHT}, "fix: free at fifty")
    repo.commit({"rate.py": "RATE = 1\n"})
    repo.commit({"rate.py": "RATE = 2\n"}, "fix: the rate")
    repo.commit({"test_rate.py": "import rate\n\n\ndef test_rate():\n    assert rate.RATE == 2\n"})
    assert len(listed(repo, "unguarded_fixes")) == 2
    repo.loop("escape", "replay", "--infer")
    ran = repo.loop("escape", "report")
    assert [each["fix"] for each in ran.data["could_come_back"]] == [missed]
    assert (listed(repo, "unguarded_fixes"), ran.json["next"]) == (["fix: free at fifty"], [to_do.PLAN])
    task = change(repo, "test", ({"test_shop.py": PROOF}, "Test the limit"))
    task.loop("escape", "declare", "--fix", missed, "--of", bug.origin)
    task.commit({})
    assert repo.land("test").verdict == LANDED
    assert listed(repo, "could_come_back") == listed(repo, "unguarded_fixes") == []


@pytest.mark.slow
def test_a_reverted_fix_comes_first(repo):
    stage_bug(repo)
    change(repo, "work", (FIX, "fix: free at fifty"))
    landing = repo.land("work").result["commit"]
    data = repo.loop("escape", "report").data
    assert (data["could_come_back"], data["unguarded_fixes"], data["fixes"]) == ([], [], 1)
    repo.git("revert", "--no-edit", "-m", "1", landing)
    ran = repo.loop("escape", "report")
    (back,) = ran.data["could_come_back"]
    assert (back["why"], ran.json["next"]) == ("its fix has been undone", [back["next"]])
    assert repo.text("escape", "report").out.splitlines()[1] == "1 bug could come back."

"""What git's own merge, squash or rebase would keep of a commit, a landing keeps."""

import pytest
from harness import LANDED, UNIT

SIGNED = "Signed-off-by: Test <test@example.com>"
WITH = "Co-authored-by: Second <second@example.com>"


def trailers(repo):
    return repo.git("log", "-1", "--format=%(trailers:only)").splitlines()


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [
        (["feat: export as CSV", "fix: quote commas"], "feat: export as CSV"),
        (["test: begin", "fix: quote commas", "feat(api)!: drop XML"], "feat(api)!: drop XML"),
    ],
)
def test_a_squash_takes_its_subject_from_the_branch(repo, subjects, expected):
    repo.configure('strategy = "squash"\n' + UNIT)
    task = repo.start("export")
    for number, subject in enumerate(subjects):
        task.commit({f"{number}.txt": "x"}, subject)
    assert repo.land("export").verdict == LANDED
    assert repo.git("log", "-1", "--format=%s") == expected
    assert all(subject in repo.git("log", "-1", "--format=%B") for subject in subjects)


def test_a_squash_keeps_trailers_where_git_reads_them(repo):
    repo.configure('strategy = "squash"\n' + UNIT)
    task = repo.start("export")
    task.commit({"a.txt": "x"}, f"feat: export\n\nNote: this is prose.\nIt goes on.\n\n{WITH}\n{SIGNED}")
    task.commit({"b.txt": "x"}, f"fix: commas\n\nFixes: 1234567\n{SIGNED}")
    repo.land("export")
    assert trailers(repo)[:3] == [WITH, SIGNED, "Fixes: 1234567"]
    message = repo.git("log", "-1", "--format=%B")
    assert message.count(SIGNED) == 1
    assert "Note: this is prose.\nIt goes on." in message
    assert repo.loop("verify", "main^..main").status == 0


def test_a_rebase_keeps_authors_dates_trailers_and_empty_commits(repo):
    task = repo.start("export")
    task.sh("echo x > a.txt && git add a.txt")
    task.git("commit", "-sm", "One", "--author=Second <second@example.com>", "--date=2020-02-02T02:02:02+05:30")
    task.git("commit", "--allow-empty", "-m", "Release 2")
    task.commit({"b.txt": "x"}, "Three")
    before = task.git("log", "-3", "--format=%an %ae %aI %s")
    repo.configure('strategy = "rebase"\n' + UNIT)
    assert repo.land("export").verdict == LANDED
    assert repo.git("log", "-3", "--format=%an %ae %aI %s") == before
    assert SIGNED in repo.git("log", "-1", "--format=%(trailers)", "main~2")


@pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
def test_a_commit_in_another_encoding(repo, strategy):
    repo.configure(f'strategy = "{strategy}"\n' + UNIT)
    repo.branch("good", {"good.txt": "x"})
    task = repo.start("enc")
    task.write({"enc.txt": "x", "../message": "日本語①".encode("cp932")})
    task.sh("git add -A && git -c i18n.commitEncoding=Windows-31J commit -qF ../message")
    repo.git("config", "i18n.commitEncoding", "ISO-8859-1")
    assert [each["outcome"] for each in repo.land("good", "enc").data["results"]] == ["landed", "landed"]
    assert "日本語①" in repo.git("log", "-1", "--encoding=UTF-8", "--format=%s")
    assert "日本語①" in repo.text("log").out


@pytest.mark.parametrize("strategy", ["squash", "rebase"])
def test_work_that_lands_again_after_a_rollback_keeps_its_message(repo, strategy):
    repo.configure(f'strategy = "{strategy}"\n' + UNIT)
    repo.start("export").commit({"a.txt": "x"}, f"feat: export\n\n{SIGNED}")
    assert repo.land("export").verdict == LANDED
    assert repo.loop("rollback").status == 0
    assert "landing, rolled back" in repo.text("log").out
    assert repo.land("export").verdict == LANDED
    assert repo.git("log", "-1", "--format=%s") == "feat: export"
    assert SIGNED in trailers(repo)


def test_the_log_names_a_merge_of_several_commits_by_the_first(repo):
    task = repo.start("export")
    task.commit({"a.txt": "x"}, "Export as CSV")
    task.commit({"b.txt": "x"}, "Quote commas")
    repo.land("export")
    assert "Export as CSV, and 1 more" in repo.text("log").out

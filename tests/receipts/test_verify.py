import pytest
from harness import CHECK, CONFIG, UNIT
from ledgers import landed, opened, receipt_on
from prepared import prepared

from gitloop.checks.result import CheckResult
from gitloop.receipts.compliance import Compliance

pytestmark = pytest.mark.slow

SECOND = UNIT + '[checks.lint]\nrun = "true"\n'


def gaps(repo, *args):
    ran = repo.loop("verify", *args)
    assert ran.status == bool(ran.data["gaps"])
    return {gap["commit"]: gap["code"] for gap in ran.data["gaps"]}


def land_together(repo, *names, options=()):
    for name in names:
        repo.branch(name, {name: "x"})
    assert repo.land(*names, *options).status == 0


def test_all_that_gitloop_does_verifies_and_approvals_and_waivers_are_listed(empty):
    empty.commit({"old": "x"})
    empty.commit({"check.sh": CHECK})
    first = empty.configure(UNIT)
    repo = empty
    repo.loop("init")
    land_together(repo, "a", "b")
    repo.branch("config", {CONFIG: 'strategy = "squash"\n' + SECOND})
    repo.land("config", "--approve")
    land_together(repo, "c")
    repo.loop("rollback", "config")
    repo.sh("git switch -qc plain && echo '#' >> check.sh && git commit -qam One && git commit -q --allow-empty -m Two")
    repo.sh("git switch -q main && git merge -q plain")
    ran = repo.loop("verify")
    assert (ran.status, ran.data["base"], ran.data["receipts"]) == (0, first, 6)
    assert [(each["name"], each["files"]) for each in ran.data["approvals"]] == [("config", [CONFIG])]
    assert [(each["name"], each["files"]) for each in ran.data["waivers"]] == [("plain", ["check.sh"])]
    direct = repo.commit({"direct": "x"}, "Direct \x1b[2J")
    assert gaps(repo) == {direct: "ungated"}
    assert gaps(repo, "main~") == {}
    assert "\x1b" not in repo.text("verify").out
    for bad in ("nope..main", "a...b", "", f"{first}~", "main..main~"):
        assert repo.loop("verify", bad).status == 2


def one_landing(repo):
    landed(repo, "a", {"a": "x"})
    return repo.receipts()[0]


@pytest.mark.parametrize(
    ("change", "seal", "code"),
    [
        ({"name": "other"}, False, "altered"),
        ({"commit": "0" * 40}, True, "copied"),
        ({"tree": "0" * 40}, True, "mismatch"),
        ({"base": "0" * 40}, True, "mismatch"),
        ({"checked_commit": "0" * 40}, True, "unchecked"),
        ({"checked_tree": "0" * 40}, True, "unchecked"),
        ({"checks": []}, True, "policy"),
        ({"policy": "0"}, True, "policy"),
        ({"checks": 1}, True, "damaged"),
        ({"v": 2}, True, "newer"),
    ],
)
def test_a_receipt_that_does_not_fit_is_a_gap(repo, change, seal, code):
    receipt = prepared(repo, one_landing)
    repo.renote("main", receipt | change, seal=seal)
    ran = repo.loop("verify")
    assert ran.status == 1
    for found in (ran.data["gaps"], ran.data["flawed"]):
        assert [(each["commit"], each["code"]) for each in found] == [(receipt["commit"], code)]


def test_all_that_landed_against_the_gates_advice_is_listed(repo):
    receipt = prepared(repo, one_landing)
    cites = {"id": "c", "digest": "d", "name": "a", "round": 1}
    review = {"reviewer": "pat", "verdict": "fail", "commit": "c", "findings": [], "risks": [], "cites": cites}
    proofs = [{"escape": "e", "state": state} for state in ("waived", "unproven", "proven")]
    failure = receipt | {"id": "f", "kind": "post-merge", "landing": receipt["id"], "outcome": "failed"}
    repo.renote("main", receipt | {"proofs": proofs, "review": review, "test_edits": ["test_a.py"]}, failure)
    codes = [each["code"] for each in repo.loop("verify").data["waivers"]]
    assert codes == ["escape-waived", "escape-unproven", "check-failed", "tests-changed", "review-failed"]


def test_without_a_committed_config_only_a_local_policy_whose_checks_passed_counts(empty):
    commit = empty.commit({"a": "x"})

    def fault(source, status):
        checks = [CheckResult(name="unit", stage="land", status=status, attempts=1)]
        receipt = receipt_on(commit, policy_source=source, checks=checks)
        flaw = Compliance(opened(empty)).fault(receipt, commit, commit)
        return flaw and flaw.reason

    assert fault("local", "passed") is None
    assert fault("local", "failed") == "its receipt has a check that did not pass"
    assert fault("committed", "passed") == "there was no valid config to judge it by"


def test_half_a_batch_and_an_unapproved_config_are_gaps(repo):
    land_together(repo, "a", "b")
    assert gaps(repo, "main~") == {}
    repo.git("reset", "-q", "--hard", "main~")
    assert gaps(repo) == {repo.rev(): "unchecked"}
    repo.branch("config", {CONFIG: SECOND})
    repo.land("config", "--approve")
    repo.renote("main", repo.loop("show").data["receipt"] | {"approvals": []})
    assert gaps(repo, "main~..main") == {repo.rev(): "policy"}


ONTO_NEXT = ("--target", "next", "--push")


def four_landings_on_next(repo):
    repo.git("branch", "next")
    land_together(repo, "a", "b", options=ONTO_NEXT)
    repo.branch("config", {CONFIG: SECOND})
    repo.land("config", "--approve", *ONTO_NEXT)
    land_together(repo, "c", options=ONTO_NEXT)


@pytest.mark.parametrize("how", ["--squash", "--no-ff"])
def test_what_a_forge_squashed_or_merged_is_recognised_by_its_tree(repo, clone, how):
    prepared(repo, four_landings_on_next)
    forge = clone("forge")

    def pull_request():
        forge.sh(f"git pull -q && git merge -q {how} --no-commit origin/next && git commit -qm PR && git push -q")
        repo.sh("git pull -q origin main && git push -q origin :next && git branch -qf next main")

    pull_request()
    fresh = clone("fresh")
    fresh.loop("sync")
    ran = fresh.loop("verify")
    assert ran.status == 0
    assert len(ran.data["recognised"][0]["receipts"]) == 4
    assert len(ran.data["approvals"]) == 1
    assert fresh.loop("show").data["receipt"]["name"] == "c"
    for named in ((), ("main",)):
        assert "git revert" in fresh.loop("rollback", *named).json["next"][0]
        assert fresh.rev() == repo.rev()
    assert fresh.loop("verify", "--signer", "0xABCD").status == 2
    good = repo.rev()
    repo.sh("git switch -q next && echo 'exit 0' > check.sh && git commit -qam Smuggled && git switch -q main")
    land_together(repo, "d", options=ONTO_NEXT)
    pull_request()
    assert gaps(repo) == {repo.rev(): "ungated"}
    repo.sh(f"git restore -SW -s {good} . && git commit -qm 'Back to a tree that once passed'")
    assert repo.rev() in gaps(repo)


def test_a_tree_that_was_rolled_back_is_not_recognised(repo):
    repo.git("branch", "next")
    land_together(repo, "a", "b", options=("--target", "next"))
    assert gaps(repo, "main..next~") == {}
    repo.loop("rollback", "--target", "next")
    assert gaps(repo) == {}
    assert gaps(repo, repo.commit({"a": "x", "b": "x"})) == {repo.rev(): "ungated"}


def test_a_shallow_clone_gives_no_verdict(repo, clone):
    repo.commit({"a": "x"})
    repo.git("push", "-q", "origin", "main")
    shallow = clone("shallow", "--depth=1")
    for command in ("verify", "show"):
        ran = shallow.loop(command)
        assert (ran.status, ran.json["next"]) == (3, ["git fetch --unshallow"])


def test_ssh_signatures(repo, needs):
    needs("ssh-keygen")
    unsigned = landed(repo, "before", {"before": "x"})["commit"]
    repo.sh("for k in mine other; do ssh-keygen -q -t ed25519 -N '' -f ~/$k; echo $k $(cat ~/$k.pub) > ../$k; done")
    repo.sh("git config gpg.format ssh && git config user.signingkey ~/mine")
    land_together(repo, "a")
    signed, receipt = repo.rev(), repo.loop("show").data["receipt"]
    assert gaps(repo) == {}
    assert gaps(repo, "--allowed-signers", "../mine") == {unsigned: "unsigned"}
    assert repo.loop("verify", "main~..", "--allowed-signers", "../mine").data["signers"] == {"mine": 1}
    assert gaps(repo, "main~..", "--signer", repo.sh("ssh-keygen -lf ~/mine").out.split()[1]) == {}
    assert gaps(repo, "main~..", "--allowed-signers", "../other") == {signed: "unsigned"}
    repo.renote(signed, forged := receipt | {"name": "forged"})
    assert gaps(repo) == {signed: "altered"}
    digest = repo.loop("show").data["receipt"]["digest"]
    repo.renote(signed, forged | {"signature": receipt["signature"].replace(receipt["digest"], digest)})
    assert gaps(repo, "main~..", "--allowed-signers", "../mine") == {signed: "unsigned"}

    repo.git("config", "user.signingkey", "/no/such/key")
    assert landed(repo, "b", {"b": "x"})
    assert not repo.loop("show").data["receipt"]["signature"]
    repo.git("config", "loop.sign", "true")
    repo.branch("c", {"c": "x"})
    assert repo.land("c").verdict == ("deferred", "git-failed", 3)
    assert not repo.has("c")


def test_gpg_signatures(repo, needs, tmp_path_factory):
    needs("gpg")
    repo.env["GNUPGHOME"] = str(tmp_path_factory.mktemp("gpg"))
    try:
        repo.sh("gpg -q --batch --passphrase '' --quick-generate-key test@example.com ed25519")
        key = repo.sh("gpg -K --with-colons | awk -F: '/^fpr/ {print $10}'").out.strip()
        repo.git("config", "user.signingkey", key)
        land_together(repo, "a")
        assert gaps(repo, "--signer", key.lower()) == {}
        assert gaps(repo, "--signer", "0" * 40) == {repo.rev(): "unsigned"}
        assert gaps(repo, "--allowed-signers", "app.txt") == {repo.rev(): "unsigned"}
    finally:
        repo.sh("gpgconf --kill gpg-agent")

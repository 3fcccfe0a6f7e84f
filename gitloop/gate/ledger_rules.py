"""What the ledger adds to a landing: rules to satisfy, an origin to declare, and proofs to replay."""

from collections.abc import Iterator

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import command, listing, start_repair
from gitloop.escapes.ledger import evidence, notes, store, work
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.ledger.store import BadLedger, Ledger
from gitloop.escapes.origin import locate, untested
from gitloop.escapes.proofs.proof import Prover
from gitloop.escapes.rules import firing, surface
from gitloop.escapes.rules.surface import Surface
from gitloop.gate.change import Change
from gitloop.gate.merge import unfinished
from gitloop.gate.result import Refused, refuse
from gitloop.git import target as targets
from gitloop.git import trees, worktrees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.policy.load import ESCAPES, RULES
from gitloop.receipts import history
from gitloop.receipts.record import Place, Proof, Receipt
from gitloop.tasks.lineage import Revert


def with_rollback_records(repo: Repo, tree: str, restores: list[Revert]) -> str:
    """Work that lands again brings the record of its rollback, unless it has declared that escape itself."""
    moves = (history.at(repo, revert.commit) for revert in restores)
    noted = [notes.from_rollback(repo, move.receipt) for move in moves if move and move.receipt.kind == "rollback"]
    known = store.read(repo, tree, ESCAPES).escapes.values() if noted else ()
    told = {record.link.receipt for record in known if record.link}
    fresh = [record for record in noted if record and record.link and record.link.receipt not in told]
    return store.with_items(repo, tree, fresh)


def with_rules_moved(repo: Repo, tip: str, head: str, tree: str, diff: list[FileDiff]) -> str:
    """A rule follows its files to their new names, or any tidying would switch it off. That only tightens it."""
    may_move = any(file.added for file in diff) and any(file.after == trees.ABSENT for file in diff)
    brings_rule = any(file.added and file.path.startswith(RULES) for file in diff)
    rules = store.read(repo, tree, RULES).rules.values() if may_move or brings_rule else ()
    moves = firing.moves(repo, tip, tree) if rules and may_move else {}
    if brings_rule:  # it was written before what has landed since
        moves |= firing.moves(repo, repo.merge_base(tip, head) or tip, tip)
    moved = [new for rule in rules if (new := firing.followed(rule, moves)) != rule]
    for rule in moved:
        progress.say(f"rule {rule.id} follows its files to their new names")
    return store.with_items(repo, tree, moved)


def rules_in_force(repo: Repo, target: str, tip: str, diff: list[FileDiff], written: Ledger) -> list[Rule]:
    """The target's, with the edits that the change makes to them, which the guard has let through."""
    edited = {file.path for file in diff if not file.added}
    kept = {path: data for path, data in store.in_tree(repo, tip, RULES).items() if path not in edited}
    try:
        rules = store.parse(kept).sound(f"on {target}").rules
    except BadLedger as error:
        error.message += ". Repair it in a task, which a person then approves"
        error.next = [start_repair("repair-rule", "--target", target)]
        raise
    return [*rules.values(), *(rule for rule in written.rules.values() if store.path_of(rule) in edited)]


class LedgerRules:
    """The ledger's judgement of one candidate. Each step raises `Refused` with the way out."""

    def __init__(self, repo: Repo, change: Change, tip: str, tree: str, diff: list[FileDiff]) -> None:
        self.repo = repo
        self.change = change
        self.tip = tip
        self.tree = tree
        self.diff = diff
        self.proofs: list[Proof] = []  # those that need no check
        self.surface: Surface | None = None
        self._claimed: list[Escape] = []
        self._to_run: list[Escape] = []
        try:
            self.written = store.written_by(repo, diff).sound()
        except BadLedger as error:
            raise self._refusal("bad-ledger", error.message, error.paths, *error.next) from None

    def apply(self, config: Config, landings: list[Receipt]) -> str:
        """All that needs no check. Returns the tree to land."""
        self.require_origin(landings)
        self.surface = self.audit(config)
        self.prove_without_checks()
        tree = store.with_items(self.repo, self.tree, list(self._completed_records()))
        return with_rules_moved(self.repo, self.tip, self.change.head, tree, self.diff)

    def _completed_records(self) -> Iterator[Escape]:
        """A record is often declared before its fix is whole, or committed."""
        repo = self.repo
        new = {file.path for file in self.diff if file.added}
        own = [each for each in self.written.escapes.values() if store.path_of(each) in new and each in self._claimed]
        for record in (each for each in own if not each.fix and each.source == "declared"):
            commits = repo.commits("--no-merges", "--reverse", self.change.head, f"^{self.tip}")
            commits = unfinished.finished(repo, commits)
            completed = evidence.with_summary(record, repo.subject(commits[0])) if commits else record
            paths = evidence.guarded([file.path for file in self.diff])
            if not set(paths) <= set(record.guarded):
                completed = replace(completed, guarded=paths)
            if completed != record:
                yield completed

    def require_origin(self, landings: list[Receipt]) -> None:
        if not self.change.task or not self.change.task.needs_origin:
            return
        # A rollback leaves the record of the task's first landing in the ledger.
        earlier = (file.path for landing in landings for file in landing.files if file.status == "added")
        new = {file.path for file in self.diff if file.added}
        own = (record for record in self.written.escapes.values() if store.path_of(record) in new)
        mine = (r for r in own if not r.fix and not work.is_inherited(self.repo, self.change.task, store.path_of(r)))
        if not any(mine) and not any(p.startswith(ESCAPES) for p in earlier):
            message = "it is a fix, but does not say where the bug came from"
            raise self._refusal("escape-unproven", message, [], "git loop escape declare")

    def audit(self, config: Config) -> Surface | None:
        repo = self.repo
        change = self.change
        required = config.surface == "require"
        rules = rules_in_force(repo, change.target, self.tip, self.diff, self.written)
        answers = surface.answers_of(repo, change.branch, change.task)
        found = surface.if_due(repo, self.tip, self.tree, rules, answers, required=required)
        if found and (places := found.blocking(required)):
            raise self._unclassified(found, places)
        return found

    def _unclassified(self, found: Surface, places: list[Place]) -> Refused:
        fires = [fire for fire in found.fires if any(fire.rule in place.rules for place in places)]
        causes = []
        for fire in fires:
            own = [place for place in places if fire.rule in place.rules]
            book = store.read(self.repo, self.tip, f"{ESCAPES}{fire.escape}.json")
            record = book.escapes.get(fire.escape or "")
            story = f' "{record.summary[:80]}"' if record and record.summary else ""
            behind = f", from escape {fire.escape}{story}" if fire.escape else ""
            must = "changed" if all(place.must_change for place in own) else "changed or classified"
            causes.append(f"{listing(place.path for place in own)} must be {must} too (rule {fire.rule}{behind})")
        advised = [place.path for place in places if not place.rules]
        if advised:
            causes.append(f"{listing(advised)} must be changed or classified, as the config requires")
        there = self.change.task or worktrees.using(self.repo, self.change.branch)
        way = "git loop surface" if there else command("git", "loop", "surface", "--branch", self.change.name)
        refusal = self._refusal("surface-unclassified", "; ".join(causes), [place.path for place in places], way)
        refusal.result.rules = fires
        if not there:
            refusal.result.next = [way]
        return refusal

    def prove_without_checks(self) -> None:
        """The proofs that need no check, so that they can fail before any has run."""
        if not self.written.escapes and not self.written.rules:
            return
        repo = self.repo
        head = self.change.head
        self._prover = Prover(
            repo, self.change.target, self.tip, Span(repo.merge_base(self.tip, head) or self.tip, head)
        )
        book = store.read(repo, self.tree)
        claims = self._claimed = self._claims(book)
        for record in claims:
            proof = self._prover.without_checks(record, book.rules_for(record.id))
            if proof:
                self.proofs.append(self._require(record, proof, has_check=bool(record.check)))
            else:
                self._to_run.append(record)
        # A person has approved each edit of a rule, so what it costs is only put on record.
        edited = {rule.escape for rule in self.written.rules.values()} - {record.id for record in claims}
        for record in (record for name, record in book.escapes.items() if name in edited):
            self.proofs += filter(None, [self._prover.without_checks(record, book.rules_for(record.id))])

    def _claims(self, book: Ledger) -> list[Escape]:
        """The records that are new, claim another proof than before, or get a new rule."""
        new = {file.path for file in self.diff if file.added}
        names = {rule.escape for rule in self.written.rules.values() if store.path_of(rule) in new}
        names = {name for name in names if name in book.escapes and book.escapes[name].needs == "rule"}
        before = (
            store.parse({})
            if new.issuperset(map(store.path_of, self.written.escapes.values()))
            else store.read(self.repo, self.tip, ESCAPES)
        )
        for name, record in self.written.escapes.items():
            old = before.escapes.get(name)
            if not old or any(getattr(old, key) != getattr(record, key) for key in ("of", "label", "check", "waiver")):
                names.add(name)
        return [record for name, record in book.escapes.items() if name in names and not self._has_landed(record)]

    def _has_landed(self, record: Escape) -> bool:
        """On the usual target, which an integration branch takes in to be up to date."""
        repo = self.repo
        path = store.path_of(record)
        usual = targets.default(self.repo)
        if not usual or usual == self.change.target:
            return False
        tips = filter(None, [repo.branch(usual), *targets.upstreams(repo, usual)])
        return any(trees.oid_at(repo, tip, path) == trees.oid_at(repo, self.tree, path) for tip in tips)

    def prove_by_checks(self, checker: Checker, candidate: str, passes: list[CheckRun]) -> list[Proof]:
        proofs = []
        for record in self._to_run:
            proof = self._prover.by_check(checker, record, candidate, passes)
            proofs.append(self._require(record, proof, has_check=record.check in checker.config.checks))
        tested = {record.id for record in self._claimed if self._test_origin(checker, record)}
        for proof in (*self.proofs, *proofs):
            proof.origin_tested = proof.escape in tested
        return proofs

    def _test_origin(self, checker: Checker, record: Escape) -> bool:
        """Whether the fix's test confirms it. Raises if the test shows it to be wrong."""
        commit = evidence.escaped_commit(self.repo, record)
        fix = self._prover.past.span(record) if record.fix else self._prover.own
        if not commit or not fix or not self.repo.is_commit(fix.old) or record.source != "declared" or record.waiver:
            return False
        if not record.fix and work.is_inherited(self.repo, self.change.task, store.path_of(record)):
            return False  # this change holds more than that fix
        if untested.is_remembered(self.repo, checker.config, commit, fix, record.check):
            return False
        finding, check = locate.judge_claim(checker, commit, fix, record.check)
        if finding.state == "wrong":
            search = command("git", "loop", "escape", "suspects", *filter(None, [record.fix]), "--check", check)
            message = (
                f"escape {record.id} names the wrong origin: {finding.reason}. "
                "Find the right commit, and declare the escape again with --of"
            )
            raise self._refusal("escape-unproven", message, [store.path_of(record)], search)
        return finding.state == "tested"

    def _require(self, record: Escape, proof: Proof, *, has_check: bool) -> Proof:
        if proof.state != "unproven":
            return proof
        learn = ("git", "loop", "escape", "learn", record.id)
        needs = self._prover.as_it_stands(record).needs
        if needs == "rule":
            advice = "`git loop escape learn` drafts a rule"
            way = [command(*learn)]
        elif needs == "lesson":
            advice = "Declare it again"
            way = ["git loop escape declare"]
        elif has_check:
            advice = "Commit a test that fails only without the fix"
            way = []
        else:
            policy = load.usable(self.repo, self.tip)
            way = [command(*learn, "--promote", name) for name in (policy.config.checks if policy else ())][:1]
            advice = "It needs a test that fails without the fix. Name that test's check with --promote"
        message = f"escape {record.id} ({record.label or 'unlabelled'}) is not proven: {proof.reason}. {advice}"
        message += f"; or a person can let an urgent fix through: `{command(*learn)} --waive REASON`"
        raise self._refusal("escape-unproven", message, [store.path_of(record)], *way)

    def _refusal(self, code: str, message: str, files: list[str], *way: str) -> Refused:
        refusal = refuse("rejected", code, message, files)
        refusal.result.next = [" && ".join([self.change.cd_command(self.repo), *way])]
        return refusal

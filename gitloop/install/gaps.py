"""What a project asks for that its config lacks."""

from collections.abc import Iterator

from gitloop.install import config_text
from gitloop.policy import commands, load
from gitloop.policy.config import Config
from gitloop.workflows import reading
from gitloop.workflows.drafts import Draft
from gitloop.workflows.offer import Offer
from gitloop.workflows.taken import Uncovered

NOT_TAKEN = "the config has no check for it; `git loop init --update` tries to add one"
_REMOVED = "its check was taken out of the config"


def new_drafts(offer: Offer, config: Config) -> list[Draft]:
    """A check that was written once, and that the user has deleted, is not new."""
    written = {command for sources in config.from_ci.values() for command in sources}

    def new(draft: Draft) -> Iterator[Draft]:
        unknown = [each for each in draft.commands if each not in written and not reading.check_from(config, each)]
        if not draft.commands:
            yield from [] if config.checks else [draft]
        elif unknown == draft.commands:
            yield draft
        elif unknown:  # CI has gained one of its steps
            yield from (each for piece in draft.instead if piece.commands for each in new(piece))

    return [each for draft in offer.drafts for each in new(draft)]


def uncovered(offer: Offer, config: Config, reasons: dict[str, str]) -> list[Uncovered]:
    """`reasons` are for the commands that were tried and left out."""
    written = {command for sources in config.from_ci.values() for command in sources}
    found = [
        Uncovered(command, draft.source, reasons.get(command) or (_REMOVED if command in written else NOT_TAKEN))
        for draft in offer.drafts
        for command in draft.commands
        if not reading.check_from(config, command)
    ]
    lacks = [each for draft in offer.drafts for each in draft.lacks if not _has_service(config, each)]
    others = [each for each in offer.uncovered if not reading.check_from(config, each.command)]
    return list(dict.fromkeys([*found, *lacks, *others]))


def _has_service(config: Config, lack: Uncovered) -> bool:
    """One that the user has filled in."""
    service = config.services.get(lack.command.removeprefix("service "))
    return bool(service and "exit 127" not in commands.text(service.start))


def with_ci_followed(text: str, offer: Offer) -> str:
    """A check takes the arguments that its command has gained in CI. It stays if CI has dropped it."""
    config = load.parse(text.encode())
    in_ci = [command for draft in offer.drafts for command in draft.commands]
    gained = {each.commands[0]: each for each in new_drafts(offer, config) if len(each.commands) == 1}
    for name, sources in config.from_ci.items():
        run = config.checks[name].run if name in config.checks else None
        kept = []
        for source in sources:
            later = next((each for each in gained if reading.is_extended_by(source, each)), None)
            command = source.rpartition("; ")[2]
            if source in in_ci:
                kept.append(source)
            elif later and "*" not in later and isinstance(run, str) and command in run:
                run = run.replace(command, later.rpartition("; ")[2], 1)
                kept.append(later)
        if kept != sources:
            text = config_text.with_command_replaced(text, name, run if isinstance(run, str) else None, kept)
    return text

"""What a project asks for that its config lacks."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from gitloop.install import config_text
from gitloop.install.config_text import Additions
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.workflows import drafts, identities, reading
from gitloop.workflows.drafts import Draft
from gitloop.workflows.offer import Offer
from gitloop.workflows.taken import Uncovered

_NOT_TAKEN = "the config has no check for it; `git loop init --update` tries to add one"
_REMOVED = "its check was taken out of the config"


def new_drafts(offer: Offer, config: Config) -> list[Draft]:
    """A check that was written once, and that the user has deleted, is not new."""
    written = config.commands_from_ci()

    def new(draft: Draft) -> Iterator[Draft]:
        unknown = [each for each in draft.commands if each not in written and not reading.check_from(config, each)]
        if not draft.commands:
            yield from [] if config.checks else [draft]
        elif unknown == draft.commands:
            yield draft
        elif unknown:  # CI has gained one of its steps
            yield from (each for piece in draft.fallbacks if piece.commands for each in new(piece))

    return [each for draft in offer.drafts for each in new(draft)]


def with_new_setup(text: str, offer: Offer, earlier: Offer) -> tuple[str, list[Draft]]:
    """The config with the installs that CI has gained for its checks, and the new checks.

    `earlier` is the offer that the config was written from. Its installs are not added again, since the user may have
    edited them.
    """
    config = load.parse(text.encode())
    written = config.commands_from_ci()
    seen = {step for each in earlier.drafts if written.intersection(each.commands) for step in each.setup.steps}

    def with_unseen_steps(draft: Draft) -> Draft:
        setup = replace(draft.setup, steps=[step for step in draft.setup.steps if step not in seen])
        return replace(draft, setup=setup, fallbacks=list(map(with_unseen_steps, draft.fallbacks)))

    kept = [each for each in offer.drafts if seen and any(reading.check_from(config, one) for one in each.commands)]
    setup = drafts.combined(with_unseen_steps(each).setup for each in kept)
    text = config_text.with_additions(text, config, Additions(setup=setup)) if setup.steps else text
    return text, list(map(with_unseen_steps, new_drafts(offer, config)))


def uncovered(offer: Offer, config: Config, reasons: dict[str, str]) -> list[Uncovered]:
    """`reasons` are for the commands that were tried and left out."""
    written = config.commands_from_ci()
    found = [
        Uncovered(command, draft.source, reasons.get(command) or (_REMOVED if command in written else _NOT_TAKEN))
        for draft in offer.drafts
        for command in draft.commands
        if not reading.check_from(config, command)
    ]
    # A service that differs from its draft has been filled in.
    lacks = [
        lack
        for draft in offer.drafts
        for name, lack in draft.lacks.items()
        if config.services.get(name) in (None, draft.services.get(name))
    ]
    others = [each for each in offer.uncovered if not reading.check_from(config, each.command)]
    return list(dict.fromkeys([*found, *lacks, *others]))


def with_ci_followed(text: str, offer: Offer) -> str:
    """A check takes the arguments that its command has gained in CI. It stays if CI has dropped the command."""
    config = load.parse(text.encode())
    in_ci = [command for draft in offer.drafts for command in draft.commands]
    gained = [identities.parse(each.commands[0]) for each in new_drafts(offer, config) if len(each.commands) == 1]
    for name, sources in config.from_ci.items():
        check = config.checks.get(name)
        runs = {key: run for key in ("run", "rerun") if isinstance(run := getattr(check, key, None), str)}
        kept = []
        for source in sources:
            old = identities.parse(source)
            new = next((each for each in gained if old.is_extended_by(each) and "*" not in each.command), None)
            whole_command = rf"(^|&& |; |\(){re.escape(old.command)}(?= |\)|$)"
            if source in in_ci:
                kept.append(source)
            elif new and re.search(whole_command, runs.get("run", "")):
                replacement = r"\g<1>" + new.command.replace("\\", r"\\")
                runs = {key: re.sub(whole_command, replacement, run, count=1) for key, run in runs.items()}
                kept.append(str(new))
        if kept != sources:
            changed = {key: run for key, run in runs.items() if run != getattr(check, key)}
            text = config_text.with_commands_replaced(text, name, changed, kept)
    return text

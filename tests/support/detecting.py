"""What `init` writes for a project without CI, before anything has run."""

from gitloop.install import config_text, init, naming
from gitloop.policy.config import Config
from gitloop.workflows import offer


def config_for(project, check=None):
    drafts = offer.detected(project) if check is None else [init.with_command(project, check)]
    if not drafts:
        raise init.no_check()
    additions = config_text.Additions(dict(zip(naming.names(drafts, Config()), drafts, strict=True)))
    return config_text.with_additions(init.first_text(project, "Heading", []), Config(), additions)

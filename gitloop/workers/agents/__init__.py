"""One adapter for each coding agent: how to start it, and how to read its stream."""

from gitloop.workers.agents.acp import Acp
from gitloop.workers.agents.base import Adapter
from gitloop.workers.agents.claude import Claude
from gitloop.workers.agents.codex import Codex
from gitloop.workers.agents.gemini import Gemini
from gitloop.workers.agents.opencode import OpenCode
from gitloop.workers.agents.pi import Pi

ADAPTERS: dict[str, type[Adapter]] = {
    "claude": Claude,
    "codex": Codex,
    "gemini": Gemini,
    "opencode": OpenCode,
    "pi": Pi,
    "acp": Acp,
}

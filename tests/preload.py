"""What the harness's fork server imports once."""

from importlib import import_module

for module in ("gitloop.cli.main", "gitloop.cli.app", "pygit2", "filelock", "pathspec", "psutil", "junitparser"):
    import_module(module)
import_module("pydantic").TypeAdapter(str)

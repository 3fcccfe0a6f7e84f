"""What the harness's fork server loads once."""

from importlib import import_module
from pkgutil import iter_modules

import gitloop.cli

own = [f"gitloop.cli.{module.name}" for module in iter_modules(gitloop.cli.__path__)]
for name in ("harness", *own, "pygit2", "filelock", "pathspec", "junitparser", "difflib", "psutil"):
    import_module(name)

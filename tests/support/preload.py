"""What the harness's fork server loads once."""

from importlib import import_module
from pkgutil import walk_packages

import gitloop

SLOW_OR_SCRIPTS = ("__main__", "cluster", "node", "acp_client", "reaper", ".web")
own = [module.name for module in walk_packages(gitloop.__path__, "gitloop.")]
for name in ("harness", "pygit2", "filelock", "pathspec", "junitparser", "difflib", "psutil", *own):
    if not any(part in name for part in SLOW_OR_SCRIPTS):
        import_module(name)

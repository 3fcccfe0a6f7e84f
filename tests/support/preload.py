"""What the harness's fork server loads once, so that no command has to."""

import gc
from importlib import import_module
from pkgutil import walk_packages

import harness
from commands import every_command

import gitloop
from gitloop.policy import load

LIBRARIES = ("pygit2", "filelock", "pathspec", "psutil", "difflib", "importlib.metadata", "encodings.utf_8_sig")
SLOW_OR_SCRIPTS = ("__main__", "cluster", "node", "acp_client", "reaper", "sitecustomize", ".web")
own = [module.name for module in walk_packages(gitloop.__path__, "gitloop.")]
for name in (*LIBRARIES, *own):
    if not any(part in name for part in SLOW_OR_SCRIPTS):
        import_module(name)
every_command()
load.parse(harness.UNIT.encode())  # which inspects the types of the config
gc.freeze()  # or a child's collector would write to every page, and so copy it

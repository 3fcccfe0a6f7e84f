"""What the harness's fork server loads once."""

from importlib import import_module

from gitloop.cli import app
from gitloop.cli.reply import Reply

for module in ("harness", "gitloop.cli.main", "pygit2", "filelock", "pathspec", "junitparser", "difflib"):
    import_module(module)
app.run(["--version"], Reply("", as_json=True))  # typer imports more when it first runs

"""Small CI files, and what `init` makes of them before anything runs."""

import json
import textwrap

WORKFLOW = ".github/workflows/ci.yml"


def workflow(*steps, on="[push, pull_request]", job=""):
    """One job. A step is its script, or a table. JSON is YAML too."""
    listed = "".join(f"      - {json.dumps({'run': each} if isinstance(each, str) else each)}\n" for each in steps)
    settings = textwrap.indent(textwrap.dedent(job).strip("\n"), "    ")
    system = "" if "runs-on" in job else "    runs-on: ubuntu-latest\n"
    return f"on: {on}\njobs:\n  test:\n{system}{settings}\n    steps:\n      - uses: actions/checkout@v4\n{listed}"


def script(*lines):
    return "\n".join(["#!/bin/sh", "set -e", *lines, ""])

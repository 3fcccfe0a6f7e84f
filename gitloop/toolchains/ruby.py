"""Ruby."""

import posixpath

from gitloop.toolchains.base import Detected, Toolchain
from gitloop.toolchains.judge.general import follow_interpreter, launcher
from gitloop.toolchains.judge.tool import Call, Tool
from gitloop.toolchains.judge.walk import Walk
from gitloop.toolchains.project import Project


def _follow_rake(walk: Walk, call: Call) -> None:
    walk.add_script(posixpath.join(call.folder, "Rakefile"), call)


class Ruby(Toolchain):
    name = "ruby"
    title = "Ruby"
    launchers = ("bundle",)
    search_paths = ("RUBYLIB",)
    switches = ("(SPEC_OPTS|RUBOCOP_OPTS|TESTOPTS)=",)
    tools = (
        Tool("ruby", checks=False, follow=follow_interpreter),
        launcher("bundle"),
        Tool("rake", checks=False, follow=_follow_rake),
    )

    def detect(self, project: Project) -> Detected | None:
        return None

"""Ruby: RSpec, Minitest or test-unit, with Bundler if there is a Gemfile."""

import posixpath
import re
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from gitloop.toolchains.base import Detected, Toolchain, Use
from gitloop.toolchains.judge.general import follow_interpreter, launcher
from gitloop.toolchains.judge.tool import Call, Tool, usual
from gitloop.toolchains.judge.walk import Walk
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.ruby import Minitest, RSpec, TestUnit

_SPECS = ("spec/**/*_spec.rb",)
_TESTS = ("test/**/*_test.rb", "test/**/test_*.rb")
_EVERY_TEST = """-Ilib -Itest -e 'Dir["test/**/{*_test,test_*}.rb"].sort.each { |name| require "./#{name}" }'"""
_GEMS = "vendor/bundle"
# Bundler installs for the whole machine unless it has a path, and with one it sees no gem that is installed already.
_INSTALL = f"bundle check || {{ bundle config set --local path {_GEMS} && %s; }}"

_ANY = r"( \S+)*"
_TASK = rf"(rake|rails){_ANY} "
_BUNDLE_INSTALL = r"bundler?( _[\d.]+_)?( install\b.*|( -\S+( \d+)?)*$)"
_COMMANDS = {
    Kind.PUBLISH: rf"gem (push|yank|owner|signin)|{_TASK}(\S+:)?(release|publish|deploy)(:\S+|\[\S*)?"
    r"|(cap|kamal|fastlane)",
    Kind.OUTSIDE: r"gem (install|i|update|uninstall|cleanup|pristine|sources -\S+)|rake install(:local)?"
    r"|bundle config(?! (get|list)\b)(?!.* --local\b)( set| unset| --\S+)+ \S+"
    r"|bundle config(?! (get|list)\b)(?!.* --local\b) \S+ \S+"
    r"|bundle .*--(system|path[= ](/|~|\.\.|\$HOME)\S*)|rvm (install|use)",
    Kind.NOTHING: r"(ruby|gem|bundler?|rake|rails|rspec|rubocop) (-v|-V|--version|version)$"
    r"|gem (env|environment|list)|bundle (env|list|show|info|platform|clean|config( list| get \S+)?$)",
    Kind.INSTALL: rf"{_BUNDLE_INSTALL}|bundle (check|config|update|lock)|appraisal install|rbs collection install",
    Kind.TESTS: r"(rspec|minitest|cucumber|parallel_rspec|parallel_test|turbo_tests)|rake( -\S+| \w+=\S*)*$"
    rf"|rake{_ANY} (test|spec|default)|rails{_ANY} (t|test|spec|test:(?!system\b|prepare\b)\S+)"
    rf"|ruby{_ANY} (\S*/)?(test_\S+|\S+_(test|spec))\.rb",
    Kind.BROWSER_TESTS: rf"{_TASK}test:system",
    Kind.TYPES: rf"srb (tc|typecheck)|steep check|rbs{_ANY} validate",
    Kind.FORMAT: r"stree check|rufo|rubyfmt",
    Kind.LINT: r"(rubocop|standardrb|reek|brakeman|erb_?lint|haml-lint|slim-lint|bundler?-audit|bundle audit)"
    rf"|{_TASK}(rubocop|standard|zeitwerk:check)|importmap audit|packwerk (check|validate)|ruby -w?cw?",
    Kind.DOCS: rf"(yard|yardoc|rdoc)|jekyll build|{_TASK}(yard|rdoc)",
    Kind.PACKAGE: r"gem build|rake build$",
    Kind.PREPARE: rf"{_TASK}(db:\S+|parallel:(create|setup|prepare)|assets:precompile|test:prepare|compile)",
}


def _setup_ruby(inputs: Mapping[str, str]) -> str:
    if inputs.get("bundler-cache", "").lower() != "true":
        return ""
    folder = inputs.get("working-directory", ".")
    return "bundle install" if folder == "." else f"cd {shlex.quote(folder)} && bundle install"


def _follow_rake(walk: Walk, call: Call) -> None:
    walk.add_script(posixpath.join(call.folder, "Rakefile"), call)


class Ruby(Toolchain):
    name = "ruby"
    title = "Ruby"
    runners = (RSpec(), Minitest(), TestUnit())
    launchers = ("bundle", "bundler")
    linters = ("rubocop",)
    manifests = ("Gemfile",)
    commands = _COMMANDS
    task_runners = ("rake", "rails")
    actions = {"ruby/setup-ruby": _setup_ruby, "actions/setup-ruby": lambda inputs: ""}
    downloads = {
        **dict.fromkeys(("ruby", "gem", "rake"), "install Ruby 3 or newer, as with apt install ruby"),
        "bundle": "install Ruby and Bundler, as with apt install ruby bundler",
    }
    search_paths = ("RUBYLIB", "BUNDLE_GEMFILE")
    shared_folders = ("BUNDLE_APP_CONFIG",)  # where `bundle config --local` writes. Docker's images of Ruby set it
    switches = (
        "(SPEC_OPTS|RUBOCOP_OPTS|TESTOPTS?|TEST_OPTS?)=",
        r"(SPEC|TEST)=.*(\.rb|/)",
    )  # rake runs only those
    tools = (
        Tool("ruby", checks=False, follow=follow_interpreter),
        launcher("bundle", "bundler"),
        Tool("rake", checks=False, follow=_follow_rake),
        usual("rspec", ".simplecov"),
    )

    def detect(self, project: Project) -> Detected | None:
        """Without tests, a Gemfile is likely that of a tool, such as one that builds the docs."""
        has_gemfile, has_specs, has_tests = project.has("/Gemfile"), project.has(*_SPECS), _has_tests(project)
        if not has_specs and not has_tests:
            return None
        start = "bundle exec " if has_gemfile else ""
        steps = [f"{start}rake compile"] if "ExtensionTask" in project.text("Rakefile") else []
        runner, rerun = RSpec.name, None
        if has_specs:
            steps.append(f"{start}rspec --no-fail-fast --format progress")
        if has_tests:  # a check reads one runner's output, and only the last may have known failures
            runner = TestUnit.name if _uses_test_unit(project) else Minitest.name
            steps.append(start + _test_command(project, runner))
        else:
            steps[-1] += " --format json"
            rerun = f'{" && ".join(steps)} "$@"'
        return Detected(
            run=" && ".join(steps),
            rerun=rerun,
            runner=runner,
            report=runner,
            tests=project.present("/spec/", "/test/"),
            regenerate={"Gemfile.lock": "bundle lock"} if "Gemfile.lock" in project.names else {},
            setup=f"({_INSTALL % 'bundle install'})" if has_gemfile else None,
            setup_inputs=["Gemfile*", "*.gemspec", ".ruby-version"],
            keep=[f"/{_GEMS}/"] if has_gemfile else [],
        )

    def has_tests(self, project: Project, member: str) -> bool:
        return project.has(*(f"/{member}/{pattern}" for pattern in (*_SPECS, *_TESTS)))

    def for_gate(self, words: list[str]) -> list[str]:
        """Bundler comes with Ruby, and switches by itself to the version in Gemfile.lock."""
        call = " ".join([posixpath.basename(words[0]), *words[1:]])
        if re.fullmatch(r"gem (update --system.*|(install|update)( -\S+| [^a-z-]\S*| bundler(:\S+)?)+)", call):
            return [] if "bundler" in call or "--system" in call else words
        if re.match(_COMMANDS[Kind.OUTSIDE], call) and call.startswith("bundle config "):
            return _made_local(words)
        if re.fullmatch(_BUNDLE_INSTALL, call) and not re.search(r" (--(path|deployment|system|version)|-v)\b", call):
            return ["sh", "-c", shlex.quote(_INSTALL % " ".join(words))]
        return words

    def with_report(self, usual: Detected, words: list[str], use: Use) -> Detected:
        """A formatter that is added leaves those of the command as they are, but replaces that of .rspec."""
        own = words[2:] if words[:2] == ["bundle", "exec"] else words
        if [posixpath.basename(word) for word in own[:2]] == ["rails", "test"]:
            return replace(usual, run=f"{usual.run} -v")
        if not own or posixpath.basename(own[0]) != "rspec":
            return usual
        has_format = any(re.match("--format|-f", word) for word in own)
        run = f"{usual.run} --no-fail-fast{'' if has_format else ' --format progress'} --format json"
        # With a path or a filter of its own, it would run those tests besides the chosen ones.
        return replace(usual, run=run, rerun=f'{run} "$@"' if len(own) == 1 else None)


def _made_local(words: list[str]) -> list[str]:
    """`bundle config` writes the user's own settings unless it is told otherwise."""
    verb = "unset" if {"unset", "--delete"} & set(words[2:4]) else "set"
    setting = [word for word in words[2:] if word not in ("set", "unset", "--delete", "--global")]
    if setting[:1] == ["path"] and re.match(r"""["']?(/|~|\.\.|\$)""", setting[-1]):
        setting = ["path", _GEMS]
    return [*words[:2], verb, "--local", *setting]


def _has_tests(project: Project) -> bool:
    return any(not name.endswith("/test_helper.rb") for name in project.matching(*_TESTS))


def _uses_test_unit(project: Project) -> bool:
    files = project.matching(*_TESTS, "test/*helper.rb")
    return any(re.search(r"""require ["']test[/-]unit["']""", project.text(name)) for name in files)


def _test_command(project: Project, runner: str) -> str:
    """With -v, Minitest names the tests that pass, unless a reporter replaces its output."""
    helpers = "".join(map(project.text, project.matching("test/*helper.rb")))
    is_verbose = runner == Minitest.name and "minitest/reporters" not in helpers
    rakefile = project.text("Rakefile")
    if project.has("/bin/rails") and project.has("/config/application.rb"):
        command, verbose = "ruby bin/rails test", " -v"
    elif "TestTask" in rakefile:
        command, verbose = "rake test", " A=-v" if "Minitest::TestTask" in rakefile else " TESTOPTS=-v"
    elif re.search(r"""task[ (]+(:test\b|test:|["']test["'])""", rakefile):
        command, verbose = "rake test", ""
    else:
        command, verbose = f"ruby {_EVERY_TEST}", " -- -v"
    return command + verbose if is_verbose else command

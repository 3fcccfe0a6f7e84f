"""Small projects, one for each way that `init` knows. Each member has a function that gives 42, and a test of it."""

import json
from typing import NamedTuple


class Project(NamedTuple):
    programs: list[str]
    files: dict[str, str]
    members: dict[str, str]  # each source file, with the file that tests it
    prepare: str = "true"  # such as making the lock file


IGNORED = ".venv\n__pycache__\n*.egg-info\nnode_modules\ndist\ntarget\nbuild\n.yarn\n.pnp.*\n*.sqlite3\n.gradle\n"
ANSWER_PY = "def answer():\n    return 42\n"


def _python_package(name, folder="", more=""):
    """Its test starts the project's own program by name."""
    return {
        f"{folder}pyproject.toml": f"""[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "{name}"
version = "1"
requires-python = ">=3.9"
scripts = {{ {name}-show = "{name}:show" }}
{more}""",
        f"{folder}src/{name}/__init__.py": f"{ANSWER_PY}\n\ndef show():\n    print(answer())\n",
        f"{folder}tests/test_it.py": f"""import subprocess

def test_answer():
    assert subprocess.check_output(["{name}-show"]).strip() == b"42"

def test_imports():
    import {name}
""",
    }


def _python_members(*names):
    return {f"packages/{name}/src/{name}/__init__.py": f"packages/{name}/tests/test_it.py" for name in names}


def _django(test, more):
    settings = 'SECRET_KEY = "x"\nINSTALLED_APPS = ["cart", "menu"]\n'
    settings += 'DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}\n'
    files = {
        "manage.py": """import os, sys
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_settings")
from django.core.management import execute_from_command_line
execute_from_command_line(sys.argv)
""",
        "site_settings.py": settings,
    }
    for app in ("cart", "menu"):
        files |= {f"{app}/__init__.py": "", f"{app}/logic.py": ANSWER_PY, f"{app}/tests.py": test}
    return Project([], files | more, {f"{app}/logic.py": f"{app}/tests.py" for app in ("cart", "menu")})


_UNITTEST = """from django.test import TestCase
from .logic import answer

class Test(TestCase):
    def test_answer(self):
        self.assertEqual(answer(), 42)
"""
_PYTEST = "from .logic import answer\n\ndef test_answer(db):\n    assert answer() == 42\n"
_NODE_TEST = """const test = require('node:test');
const assert = require('node:assert');

test('answer', () => {
  assert.equal(require('%s'), 42);
});
"""


def _node_package(name, folder="", *, builds=False, **more):
    scripts = {"test": "node --test"} | ({"prepare": "mkdir -p dist && cp index.js dist"} if builds else {})
    return {
        f"{folder}package.json": json.dumps({"name": name, "version": "1.0.0", "scripts": scripts} | more, indent=2),
        f"{folder}index.js": "module.exports = 42;\n",
        f"{folder}index.test.js": _NODE_TEST % ("./dist" if builds else "./index.js"),
    }


def _node(program, prepare, *, files=None, **package):
    package |= {"dependencies": {"is-number": "7.0.0"}}
    return Project([program], _node_package("shop", **package) | (files or {}), {"index.js": "index.test.js"}, prepare)


def _node_workspace(program, prepare, *, builds=False, files=None, **package):
    """The root has no test script, and neither has one member."""
    root = {"name": "shop", "private": True, "dependencies": {"is-number": "7.0.0"}} | package
    listing = {"pnpm-workspace.yaml": "packages:\n  - 'packages/*'\n"}
    if program != "pnpm":
        root, listing = root | {"workspaces": ["packages/*"]}, {}
    every = {"package.json": json.dumps(root), "packages/docs/package.json": '{"name": "docs", "version": "1.0.0"}'}
    for name in ("cart", "menu"):
        every |= _node_package(name, f"packages/{name}/", builds=builds)
    members = {f"packages/{name}/index.js": f"packages/{name}/index.test.js" for name in ("cart", "menu")}
    return Project([program], every | listing | (files or {}), members, prepare)


def _crate(name, folder=""):
    return {
        f"{folder}Cargo.toml": f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n',
        f"{folder}src/lib.rs": "pub fn answer() -> u32 {\n    42\n}\n",
        f"{folder}tests/it.rs": f"#[test]\nfn answer() {{\n    assert_eq!({name}::answer(), 42);\n}}\n",
    }


def _module(name, folder=""):
    return {
        f"{folder}go.mod": f"module example.com/{name}\n\ngo 1.21\n",
        f"{folder}a.go": f"package {name}\n\nfunc Answer() int {{ return 42 }}\n",
        f"{folder}a_test.go": f"""package {name}

import "testing"

func TestAnswer(t *testing.T) {{
\tif Answer() != 42 {{
\t\tt.Fail()
\t}}
}}
""",
    }


def _modules(*folders):
    return {f"{folder}a.go": f"{folder}a_test.go" for folder in folders}


def _c(folder=""):
    return {
        f"{folder}Makefile": "test: build/t\n\tbuild/t\nbuild/t: a.c tests/t.c\n\tmkdir -p build && cc -o $@ $^\n",
        f"{folder}a.c": "int answer(void) { return 42; }\n",
        f"{folder}tests/t.c": "int answer(void);\nint main(void) { return answer() != 42; }\n",
    }


def _ruby(gem, test, more):
    gems = "".join(f'gem "{name}"\n' for name in (gem, "rake"))
    files = {"Gemfile": f'source "https://rubygems.org"\n{gems}', "lib/answer.rb": "def answer\n  42\nend\n"}
    return Project(["bundle"], files | more, {"lib/answer.rb": test}, "bundle lock --local || bundle lock")


_RSPEC = (
    'require "answer"\n\nRSpec.describe "answer" do\n  it "is right" do\n    expect(answer).to eq(42)\n  end\nend\n'
)
_RUBY_TEST = """require "%s"
require "answer"

class AnswerTest < %s
  def test_answer
    assert_equal 42, answer
  end
end
"""
_MINITEST = {"test/answer_test.rb": _RUBY_TEST % ("minitest/autorun", "Minitest::Test")}
_TEST_UNIT = {"test/answer_test.rb": _RUBY_TEST % ("test/unit", "Test::Unit::TestCase")}
_RAKEFILE = {"Rakefile": 'require "rake/testtask"\nRake::TestTask.new { |task| task.pattern = "test/*_test.rb" }\n'}


def _java(name, folder=""):
    return {
        f"{folder}src/main/java/{name}/Answer.java": f"""package {name};

public class Answer {{
    public static int get() {{ return 42; }}
}}
""",
        f"{folder}src/test/java/{name}/AnswerTest.java": f"""package {name};

public class AnswerTest {{
    @org.junit.Test
    public void answer() {{ org.junit.Assert.assertEquals(42, Answer.get()); }}
}}
""",
    }


def _jvm(program, files, **folders):
    members = {}
    for name, folder in folders.items():
        source, test = both = _java(name, folder)
        files, members = files | both, members | {source: test}
    return Project([program], files, members, _DEBIANS_PLUGINS if program == "mvn" else "true")


# Where they are installed, no registry is needed.
_DEBIANS_PLUGINS = """if test -d /usr/share/maven-repo/org/apache/maven/plugins/maven-surefire-plugin; then
mkdir .mvn && printf '%s\\n' --offline -Dmaven.repo.local=/usr/share/maven-repo > .mvn/maven.config; fi"""


def _pom(name, more=""):
    return f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId>
  <artifactId>{name}</artifactId>
  <version>1</version>
  <properties>
    <maven.compiler.source>8</maven.compiler.source>
    <maven.compiler.target>8</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency>
  </dependencies>
  {more}
</project>
"""


_MODULES = "<packaging>pom</packaging><modules><module>cart</module><module>menu</module></modules>"
_GRADLE = """plugins { id "java" }
repositories { mavenLocal(); mavenCentral() }
dependencies { testImplementation "junit:junit:4.13.2" }
"""
_CMAKE = """cmake_minimum_required(VERSION 3.20)
project(shop C)
option(SHOP_BUILD_TESTS "Build the tests" OFF)
if(SHOP_BUILD_TESTS)
  enable_testing()
  add_executable(t a.c tests/t.c)
  add_test(NAME answer COMMAND t)
endif()
"""
_SINGLE = {"src/shop/__init__.py": "tests/test_it.py"}
_PACKAGES = _python_package("cart", "packages/cart/") | _python_package("menu", "packages/menu/")
_ROOT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.9"\n'
_LOCAL = _python_package("cart", "packages/cart/") | {"packages/cart/tests/test_it.py": None}
_LOCAL = {name: text for name, text in _LOCAL.items() if text}
_LOCAL["tests/test_it.py"] = "import cart\n\ndef test_answer():\n    assert cart.answer() == 42\n"
_LOCAL_MEMBER = {"packages/cart/src/cart/__init__.py": "tests/test_it.py"}
_BERRY = {".yarnrc.yml": "nodeLinker: node-modules\nenableTelemetry: false\n"}
_OLD_BUN = {"bunfig.toml": "[install]\nsaveTextLockfile = false\n"}

PROJECTS = {
    "pip": Project([], _python_package("shop"), _SINGLE),
    "pip-workspace": Project([], _PACKAGES, _python_members("cart", "menu")),
    "pip-local-package": Project([], _LOCAL | {"requirements.txt": "./packages/cart\n"}, _LOCAL_MEMBER),
    "uv": Project(["uv"], _python_package("shop"), _SINGLE, "uv lock -q"),
    "uv-workspace": Project(
        ["uv"],
        _PACKAGES | {"pyproject.toml": f'{_ROOT}[tool.uv.workspace]\nmembers = ["packages/*"]\n'},
        _python_members("cart", "menu"),
        "uv lock -q",
    ),
    "uv-local-package": Project(
        ["uv"],
        _LOCAL
        | {"pyproject.toml": f'{_ROOT}dependencies = ["cart"]\n[tool.uv.sources]\ncart.path = "packages/cart"\n'},
        _LOCAL_MEMBER,
        "uv lock -q",
    ),
    "poetry": Project(["poetry"], _python_package("shop"), _SINGLE, "poetry lock -q"),
    "poetry-workspace": Project(
        ["poetry"],
        _PACKAGES
        | {
            "pyproject.toml": """[tool.poetry]
package-mode = false
[tool.poetry.dependencies]
python = ">=3.9"
cart = { path = "packages/cart" }
menu = { path = "packages/menu", develop = true }
"""
        },
        _python_members("cart", "menu"),
        "poetry lock -q",
    ),
    "django": _django(_UNITTEST, {"requirements.txt": "django\n"}),
    "pytest-django": _django(
        _PYTEST,
        {
            "requirements.txt": "django\npytest-django\n",
            "pyproject.toml": '[tool.pytest.ini_options]\nDJANGO_SETTINGS_MODULE = "site_settings"\n',
        },
    ),
    "npm": _node("npm", "npm install"),
    "npm-workspace": _node_workspace("npm", "npm install", builds=True),
    "pnpm": _node("pnpm", "pnpm install"),
    "pnpm-workspace": _node_workspace("pnpm", "pnpm install", builds=True),
    "yarn-1": _node("yarn1", "yarn install"),
    "yarn-1-workspace": _node_workspace("yarn1", "yarn install"),
    "yarn-4": _node("yarn4", "yarn install --no-immutable", files=_BERRY),
    "yarn-4-workspace": _node_workspace("yarn4", "yarn install --no-immutable", files=_BERRY),
    "bun": _node("bun", "bun install"),
    "bun-lockb": _node("bun", "bun install && test -e bun.lockb", files=_OLD_BUN),
    "bun-workspace": _node_workspace("bun", "bun install"),
    "cargo": Project(["cargo"], _crate("shop"), {"src/lib.rs": "tests/it.rs"}, "cargo generate-lockfile"),
    "cargo-workspace": Project(
        ["cargo"],
        _crate("cart", "cart/") | _crate("menu", "menu/") | {"Cargo.toml": '[workspace]\nmembers = ["cart", "menu"]\n'},
        {f"{name}/src/lib.rs": f"{name}/tests/it.rs" for name in ("cart", "menu")},
        "cargo generate-lockfile",
    ),
    "go": Project(["go"], _module("shop"), _modules("")),
    "go-nested": Project(
        ["go"],
        _module("shop") | _module("cart", "cart/") | {"tools/go.mod": "module example.com/tools\n\ngo 1.21\n"},
        _modules("", "cart/"),
    ),
    "go-work": Project(
        ["go"],
        _module("cart", "cart/") | _module("menu", "menu/") | _module("unlisted", "unlisted/"),
        _modules("cart/", "menu/", "unlisted/"),
        "go work init cart menu",
    ),
    "rspec": _ruby("rspec", "spec/answer_spec.rb", {"spec/answer_spec.rb": _RSPEC}),
    "minitest": _ruby("minitest", "test/answer_test.rb", _MINITEST | _RAKEFILE),
    "minitest-without-rake": _ruby("minitest", "test/answer_test.rb", _MINITEST),
    "test-unit": _ruby("test-unit", "test/answer_test.rb", _TEST_UNIT | _RAKEFILE),
    "maven": _jvm("mvn", {"pom.xml": _pom("shop")}, shop=""),
    "maven-modules": _jvm(
        "mvn",
        {"pom.xml": _pom("shop", _MODULES), "cart/pom.xml": _pom("cart"), "menu/pom.xml": _pom("menu")},
        cart="cart/",
        menu="menu/",
    ),
    "gradle": _jvm("gradle", {"settings.gradle": "", "build.gradle": _GRADLE}, shop=""),
    "gradle-subprojects": _jvm(
        "gradle",
        {"settings.gradle": 'include "cart", "menu"\n', "cart/build.gradle": _GRADLE, "menu/build.gradle": _GRADLE},
        cart="cart/",
        menu="menu/",
    ),
    "cmake": Project(["cmake", "cc"], _c() | {"CMakeLists.txt": _CMAKE}, {"a.c": "tests/t.c"}),
    "make": Project(["make", "cc"], _c(), {"a.c": "tests/t.c"}),
    "make-workspace": Project(
        ["make", "cc"],
        _c("cart/") | _c("menu/") | {"Makefile": "test:\n\t$(MAKE) -C cart test\n\t$(MAKE) -C menu test\n"},
        {f"{name}/a.c": f"{name}/tests/t.c" for name in ("cart", "menu")},
    ),
}

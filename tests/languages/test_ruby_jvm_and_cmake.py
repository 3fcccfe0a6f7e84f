"""What gitloop makes of the projects and commands of Ruby, Maven, Gradle and CMake."""

import re
import shlex

import detecting
import pytest

from gitloop import toolchains
from gitloop.install import holes
from gitloop.policy import load
from gitloop.toolchains import environment, reach
from gitloop.toolchains.base import Detected
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.kinds import Kind

BY_NAME = {each.name: each for each in toolchains.TOOLCHAINS if each.name in ("ruby", "maven", "gradle", "cmake")}
KINDS = {
    Kind.PUBLISH: """gem push a.gem; rake release; rake gem:publish; mvn -B clean deploy -DskipTests
        mvnw verify org.sonarsource.scanner.maven:sonar-maven-plugin:sonar; mvn release:perform; mvn compile jib:build
        gradlew build publish; gradle :app:jib; gradlew sonar; gradlew publishAllPublicationsToCentralRepository
        gradlew bintrayUpload; ctest -D Experimental; ctest -S ci.cmake""",
    Kind.OUTSIDE: """gem install rails; gem update --system; bundle config path x; bundle config set without docs
        bundle config --global jobs 4; bundle install --path /opt/gems; rake install; mvn install
        mvn install:install-file; gradlew publishToMavenLocal; gradlew publishJarPublicationToMavenLocal; gradlew --stop
        cmake --install build; cmake --build build --target all install; ninja -C build install; cmake -B /tmp/build""",
    Kind.NOTHING: """ruby -v; bundle --version; gem env; bundle config; mvn -v; mvnw -B dependency:tree; java -version
        gradlew --version; gradle clean; cmake --version; ctest -N; getconf _NPROCESSORS_ONLN""",
    Kind.INSTALL: """bundle; bundle --jobs 4; bundle install --retry 3; bundle config set --local path vendor/bundle
        bundle check; mvn -B dependency:go-offline""",
    Kind.TESTS: """rspec; rspec spec/a_spec.rb; rake; rake spec; rails test; rails db:test:prepare test
        rake compile test; ruby -Itest test/a_test.rb; mvn -B package --file pom.xml; mvn -V dependency:tree verify
        mvn -P deploy test
        mvn verify -DskipTests=false; mvn -pl install test; gradlew build; gradle :core:test --tests A; gradlew check
        gradlew testDebugUnitTest; gradlew integrationTest -x test; gradlew build -x publish; ctest -C Release
        cmake --build build --target test; ninja check""",
    Kind.BROWSER_TESTS: "rails test:system",
    Kind.TYPES: "srb tc; steep check",
    Kind.FORMAT: "mvn spotless:check; gradlew spotlessCheck; clang-format-15 --dry-run a.c",
    Kind.LINT: """rubocop --parallel; rake rubocop; brakeman; mvn checkstyle:check; gradlew checkstyleTest
        gradlew check -x test; gradlew ktlintCheck; gradlew lintDebug; run-clang-tidy -p build""",
    Kind.COVERAGE: "mvn jacoco:report; gradlew jacocoTestReport; gcovr",
    Kind.DOCS: "yard doc; mvn javadoc:javadoc; gradlew javadoc; doxygen",
    Kind.PACKAGE: "gem build a.gemspec; cpack",
    Kind.BUILD: """mvn compile; mvn verify -DskipTests; mvn -Dmaven.test.skip=true package; gradlew assemble
        gradlew build -x test; gradlew testClasses; gradlew assembleAndroidTest; cmake --build build
        ninja -C install""",
    Kind.PREPARE: "rails db:prepare; rake db:create db:migrate; cmake -S . -B build; cmake ..; cmake --preset ci",
    None: "bundle exec rspec; rake lint; gradlew generateSite; mvn exec:java; cmake -E env A=1 ctest; ruby run.rb",
}


def kind_of(call):
    found = reach.known(Call(tuple(call.split())))
    return found and found.kind


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_command_is_for(kind):
    calls = re.split(r"\s*[;\n]\s*", KINDS[kind])
    assert {call: kind_of(call) for call in calls} == dict.fromkeys(calls, kind)


def words_of(command):
    return shlex.split(command, posix=False)  # they keep their quotes


@pytest.mark.parametrize(
    ("call", "fitted"),
    [
        ("./mvnw -B clean install -DskipTests", "./mvnw -B clean verify -DskipTests"),
        ("mvn -P install test", None),
        ("mvn -pl core test", "mvn -pl core test -am"),
        ("mvn verify sonar:sonar -Dsonar.token=$TOKEN", "mvn verify"),
        ("mvn sonar:sonar -Dsonar.token=$TOKEN", None),
        ("mvn deploy", None),
        ("./gradlew build sonar --scan --build-cache", "./gradlew build"),
        ("gradle :core:publishToMavenLocal", "gradle :core:assemble"),
        ("./gradlew publishToMavenLocal test", "./gradlew assemble test"),
        ("./gradlew --stop", ""),
        ("gem install bundler -v '< 2.5' --no-document", ""),
        ("gem install bundler:2.4.1", ""),
        ("gem update --system", ""),
        ("gem install bundler rails", None),
        ("bundle config path '~/gems'", "bundle config set --local path vendor/bundle"),
        ("bundle config set --global without docs", "bundle config set --local without docs"),
        ("bundle config unset deployment", "bundle config unset --local deployment"),
        ("bundle config --local path gems", None),
        ("bundle install --path gems", None),
        (
            'bundle install --jobs "$N"',
            "sh -c 'bundle check || { bundle config set --local path vendor/bundle"
            """ && bundle install --jobs "$N"; }'""",
        ),
        ("bundle exec rspec", None),
        ("ctest -j 2", "ctest --no-tests=error -j 2"),
        ("ctest --no-tests=ignore", None),
        ("cmake --build install --target install -j 2", "cmake --build install -j 2"),
        ("cmake --build build --target install docs", None),
        ("npm install", None),
    ],
)
def test_a_command_is_made_fit_for_the_gate(call, fitted):
    words = words_of(call)
    for toolchain in BY_NAME.values():
        words = words and toolchain.for_gate(words)
    assert " ".join(words) == (call if fitted is None else fitted)


@pytest.mark.parametrize(
    ("name", "action", "inputs", "command"),
    [
        ("ruby", "ruby/setup-ruby", {"ruby-version": "3.3"}, ""),
        ("ruby", "ruby/setup-ruby", {"bundler-cache": "true", "working-directory": "a"}, "cd a && bundle install"),
        ("gradle", "gradle/actions/setup-gradle", {}, ""),
        ("gradle", "gradle/gradle-build-action", {"arguments": "check\n--info\n"}, "./gradlew check --info"),
        ("gradle", "gradle/gradle-build-action", {"arguments": "test", "gradle-version": "8.5"}, "gradle test"),
    ],
)
def test_what_an_action_runs(name, action, inputs, command):
    assert BY_NAME[name].actions[action](inputs) == command


@pytest.mark.parametrize(
    ("run", "named", "has_rerun"),
    [
        ("bundle exec rspec", "bundle exec rspec --no-fail-fast --format progress --format json", True),
        ("bin/rspec -fd spec/a", "bin/rspec -fd spec/a --no-fail-fast --format json", False),
        ("bin/rails test", "bin/rails test -v", False),
        ("scripts/test", "scripts/test", False),
    ],
)
def test_the_ruby_tests_that_ci_runs_are_named(run, named, has_rerun):
    found = BY_NAME["ruby"].with_report(Detected(run=run, tests=[]), run.split(), None)
    assert (found.run, bool(found.rerun)) == (named, has_rerun)


TESTING = {"CMakeLists.txt": "enable_testing()\n"}
PYTHON = {"pyproject.toml": "", "tests/test_a.py": ""}
BOTH_BUILDS = {"pom.xml": "", "build.gradle": "", "src/test/java/A.java": ""}


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"CMakeLists.txt": "# enable_testing()\n", "Makefile": "test:\n"}, ["make"]),
        (PYTHON | {"CMakeLists.txt": "project(a)"}, ["python"]),
        (PYTHON | {"CMakeLists.txt": "project(${SKBUILD_PROJECT_NAME})\ninclude(CTest)"}, ["python"]),
        (PYTHON | TESTING, ["python", "cmake"]),
        (TESTING | {"requirements.txt": ""}, ["cmake"]),
        ({"Gemfile": "gem 'jekyll'", "go.mod": ""}, ["go"]),
        (BOTH_BUILDS, ["maven"]),
        (BOTH_BUILDS | {"gradlew": ""}, ["gradle"]),
        (BOTH_BUILDS | {"gradlew": "", "mvnw": ""}, ["maven"]),
    ],
)
def test_which_of_several_builds_gives_the_check(project, files, names):
    assert [toolchain.name for toolchain in toolchains.detect(project(files))] == names


OPTIONS = (
    'option(A_FUZZ_TESTS "" OFF)\noption(NO_TESTS "" OFF)\noption(A_TESTING "Build (all) tests" %s)\ninclude(CTest)'
)
MINITEST = {"Rakefile": "Rake::TestTask.new", "test/a_test.rb": ""}


@pytest.mark.parametrize(
    ("files", "part"),
    [
        ({"CMakeLists.txt": OPTIONS % "OFF"}, "-B build -DA_TESTING=ON && "),
        ({"CMakeLists.txt": OPTIONS % "ON"}, "-B build && "),
        (TESTING | {"build/notes.md": ""}, "--test-dir cmake-build "),
        ({"CMakeLists.txt": "", "tests/CMakeLists.txt": "enable_testing()"}, "--test-dir build/tests "),
        (MINITEST | {"Rakefile": "Minitest::TestTask.create"}, "rake test A=-v"),
        (MINITEST | {"spec/a_spec.rb": ""}, "--format progress && rake test"),
        ({"Rakefile": "Rake::ExtensionTask.new", "spec/a_spec.rb": ""}, "rake compile && rspec"),
        ({"pom.xml": "<artifactId>maven-gpg-plugin</artifactId>"}, "-Dgpg.skip verify"),
    ],
)
def test_the_check_fits_the_project(project, files, part):
    (usual,) = toolchains.detect(project(files)).values()
    assert part in usual.run


@pytest.mark.parametrize(
    "files",
    [
        {"pom.xml": "<module>a</module>", "a/pom.xml": "maven-failsafe-plugin"},
        {"settings.gradle": "", "src/test/A.java": "", "a/build.gradle": ""},
        {"build.gradle": "", "src/test/A.java": "", "src/integrationTest/A.java": ""},
    ],
)
def test_there_is_no_rerun_where_it_would_fail_for_other_reasons(project, files):
    (usual,) = toolchains.detect(project(files)).values()
    assert usual.rerun is None


def members(manifest, *folders):
    return {f"{folder}/{name}": "" for folder in folders for name in (manifest, "src/test/A.java")}


@pytest.mark.parametrize(
    "files",
    [
        members("pom.xml", "a", "a/b", "own", "src/it/sample")
        | {"pom.xml": "<module>a</module><!-- <module>own</module> -->", "a/pom.xml": "<module>b</module>"},
        members("build.gradle", "a", "own") | {"settings.gradle": "", "own/settings.gradle": ""},
        {"go.mod": "", "own/CMakeLists.txt": "include(CTest)", "own/tests/CMakeLists.txt": "include(CTest)"},
        {"go.mod": "", "own/Gemfile": "", "own/spec/a_spec.rb": "", "docs/Gemfile": ""},
    ],
)
def test_only_a_project_outside_the_build_is_untested(project, files):
    config = load.parse(detecting.config_for(project(files), None).encode())
    assert holes.find(project(files), config) == ["no check runs the tests in own. Add one for each"]


@pytest.mark.parametrize(("words", "is_alone"), [(["./gradlew", "test"], True), (["mvn", "test"], False)])
def test_any_command_that_starts_gradle_shares_no_daemon_and_no_cache(words, is_alone):
    options = BY_NAME["gradle"].for_command({"GRADLE_OPTS": "-Xmx1g"}, words, words, None)["GRADLE_OPTS"]
    assert options == "-Xmx1g" + " -Dorg.gradle.daemon=false -Dorg.gradle.caching=false" * is_alone


def test_variables_that_leave_out_tests_or_assertions_reach_no_check():
    switches = {"TEST": "test/a_test.rb", "GTEST_FILTER": "A.*", "CMAKE_BUILD_TYPE": "Release", "CFLAGS": "-DNDEBUG"}
    harmless = {"SPEC": "2", "CXXFLAGS": "-O2", "MAVEN_OPTS": "-Xmx1g"}
    assert environment.as_checks_get(switches | harmless, ()) == harmless | environment.ALWAYS_SET


def test_doctor_warns_of_mvn_install():
    assert "~/.m2" in "".join(environment.risks("./mvnw -B install && ./smoke"))
    assert list(environment.risks("mvn verify && npm install")) == []

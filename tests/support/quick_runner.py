"""A test runner that starts in a twentieth of pytest's time, for tests in which the runner is not the point.

It runs the `test*` functions of the `test_*.py` files here, or the files and ids that it is given. It writes junit.xml,
and a line for each test to ~/tests. Of pytest it knows only `mark.parametrize`, with one argument.
"""

import os
import sys
from types import SimpleNamespace


def parametrize(_, values):
    def mark(function):
        function.cases = {f"[{value}]": (value,) for value in values}
        return function

    return mark


def escaped(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;")


def case(module, name, kind="", error=None):
    inner = f'<{kind} message="{escaped(repr(error))}"/>' if kind else ""
    return f'<testcase classname="{module}" name="{escaped(name)}">{inner}</testcase>', bool(kind)


def run_module(module, wanted):
    is_whole = not wanted or f"{module}.py" in wanted
    if not is_whole and not any(each.startswith(f"{module}::") for each in wanted):
        return
    try:
        functions = {name: value for name, value in vars(__import__(module)).items() if name.startswith("test")}
    except Exception as error:
        yield case(module, "loading", "error", error)
        return
    for name, function in functions.items():
        for suffix, arguments in getattr(function, "cases", {"": ()}).items():
            if is_whole or f"{module}::{name}{suffix}" in wanted:
                try:
                    function(*arguments)
                    yield case(module, name + suffix)
                except Exception as error:
                    yield case(module, name + suffix, "failure", error)


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    sys.modules["pytest"] = SimpleNamespace(mark=SimpleNamespace(parametrize=parametrize))
    modules = sorted(name[:-3] for name in os.listdir() if name.startswith("test_") and name.endswith(".py"))
    cases = [each for module in modules for each in run_module(module, sys.argv[1:])]
    with open("junit.xml", "w") as report, open(os.path.expanduser("~/tests"), "a") as count:
        report.write(f"<testsuite>{''.join(text for text, _ in cases)}</testsuite>")
        count.write("\n" * len(cases))
    sys.exit(any(has_failed for _, has_failed in cases))

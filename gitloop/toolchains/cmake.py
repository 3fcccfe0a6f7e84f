"""CMake, with CTest."""

from gitloop.toolchains.base import Detected, Toolchain
from gitloop.toolchains.judge.build_files import build_tool
from gitloop.toolchains.project import Project


class CMake(Toolchain):
    name = "cmake"
    title = "CMake"
    tools = (
        build_tool(
            ["cmake", "ctest"],
            ["CMakeLists.txt"],
            r"(?i)add_test|enable_testing|add_subdirectory|discover_tests|-Werror",
            r"DISABLED|WILL_FAIL|SKIP_|PASS_REGULAR|NDEBUG|-Wno-",
        ),
    )

    def detect(self, project: Project) -> Detected | None:
        return None

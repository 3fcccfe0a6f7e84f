import pytest

from gitloop.toolchains.project import Project


@pytest.fixture
def project(tmp_path):
    def make(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return Project(tmp_path, sorted(files))

    return make

"""kill -9 before and after each durable write of each command. scripts/soak takes every one, and CI a sample."""

import pytest
from promises import IS_SOAK
from scenes import SCENES, Run, Stage

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("share", range(4 if IS_SOAK else 1))
@pytest.mark.parametrize("kind", SCENES, ids=lambda kind: kind.__name__)
def test_a_kill_at_any_write_is_finished_or_undone(repo, clone, tmp_path_factory, kind, share, record_property):
    stage = Stage(repo, clone, kind, tmp_path_factory.mktemp("kept"))
    log = stage.kept / "writes"
    fuse = {"FUSE_LOG": str(log), "FUSE_ROOT": str(stage.root)}
    stage.scene.go(FUSE="100000", **fuse)
    total = len(log.read_text().splitlines())
    assert total > 2
    points, kills = range(share, total, 4) if IS_SOAK else range(total // 7, total, total // 3 + 1), 0
    for point in points:
        stage.reset()
        stage.scene.go(FUSE=str(point), **fuse)
        fatal = log.read_text().splitlines()[point:][:1]
        print(f"\n===== killed at {point} of {total}, before", fatal)
        kills += bool(fatal)
        if point % 2:
            repo.loop("status", FUSE=str(point // 2 % 8), **fuse)
        stage.assert_recovers()
    assert kills >= len(points) - (kind is Run) * 2  # a run's clock writes now and then
    record_property("figures", {f"kills of {kind.__name__}": kills, "kills at a write": kills})

"""A check on a node doesn't get what Dask sets for its own worker."""

import pytest
from clusters import Cluster
from harness import LANDED

pytestmark = pytest.mark.slow
NAMES = ["PYTHONHASHSEED", "MALLOC_TRIM_THRESHOLD_", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]


def test_it_has_only_the_values_that_the_node_was_started_with(repo, needs, tmp_path, tmp_path_factory):
    needs("bwrap")
    folder = tmp_path_factory.mktemp("nodes")
    cluster = Cluster(folder, tmp_path, {name: value for name, value in repo.env.items() if name not in NAMES})
    try:
        cluster.add("one", options=["--nanny"], MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="4")
        repo.configure(f'[checks.unit]\nrun = "env > {folder}/seen"\n')
        repo.branch("cart", {"cart.txt": "x"})
        assert repo.land("cart", "--cluster", cluster.address).verdict == LANDED
    finally:
        cluster.close()
    seen = {line for line in (folder / "seen").read_text().splitlines() if line.partition("=")[0] in NAMES}
    assert seen == {"MKL_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=4"}

"""NFS emulates `flock` with `fcntl` locks, which need a descriptor that is open for the same kind of access."""

from harness import LANDED, UNIT

AS_ON_NFS = """
import errno, fcntl, os

flock = fcntl.flock

def strict(file, operation):
    mode = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
    kind = "shared" if operation & fcntl.LOCK_SH else "exclusive" if operation & fcntl.LOCK_EX else "unlock"
    with open(os.environ["FLOCKS"], "a") as log:
        print(kind, file=log)
    if (kind, mode) in (("shared", os.O_WRONLY), ("exclusive", os.O_RDONLY)):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    flock(file, operation)

fcntl.flock = strict
"""


def test_each_lock_is_taken_on_a_descriptor_that_nfs_accepts(repo, home):
    home.write({"site/sitecustomize.py": AS_ON_NFS})
    repo.configure(UNIT + '[worktree]\nsetup = "true"\n')
    repo.env |= {"PYTHONPATH": str(home.path / "site"), "FLOCKS": str(home.path / "flocks")}
    repo.sh("gitloop init && gitloop start cart && gitloop start menu && gitloop drop menu")
    repo.at("../shop.loop/cart").commit({"cart.txt": "x"})
    assert repo.sh("gitloop land cart --json").verdict == LANDED
    repo.sh("gitloop status && gitloop doctor && gitloop rollback && gitloop gc")
    assert {"shared", "exclusive"} <= set(home.read("flocks").split())

"""What CI runs on a pull request, whichever format says so."""

from msgspec import Struct

BRANCH = "some-change"  # the one that the pull request is from
SECRET_VARIABLE = r"\w*(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|_KEY)\w*"  # if the file doesn't set it
SECRET = "it uses a secret"
ONLY_IN_CI = "it uses a value that only CI has"
DEPLOYS = "it publishes or deploys"


class Container(Struct, frozen=True, kw_only=True):
    """A service that CI starts from an image."""

    name: str
    image: str
    source: str  # the file that describes it
    variables: dict[str, str] = {}  # of the container
    ports: list[str] = []  # as Docker takes them: "5432:5432", or only the container's
    hosts: list[str] = []  # the names under which a job reaches it, besides localhost
    arguments: list[str] = []  # for the image


class Step(Struct, frozen=True, kw_only=True):
    script: str  # for a shell, with the CI's own expressions filled in. With an obstacle, what to show
    folder: str = ""
    variables: dict[str, str] = {}  # with those of its job, written as a check's are
    withheld: dict[str, str] = {}  # its job's other variables, each with the obstacle for a step that uses it
    has_pipefail: bool = False
    shares_shell: bool = False  # its `cd` and `export` hold for the next step
    may_fail: bool = False  # CI goes on and passes all the same
    obstacle: str = ""  # why it can't be taken, whatever it runs


class Job(Struct, frozen=True, kw_only=True):
    """With one entry of its matrix."""

    file: str
    name: str
    steps: list[Step]
    containers: list[Container] = []
    machine: dict[str, str] = {}  # the versions that it sets up, and what else in its matrix describes the machine
    shard: str = ""  # the values of its matrix that choose a part of the tests
    marks: list[str] = []  # the variables by which a script can tell that it runs in this CI
    is_after_merge: bool = False  # it runs only for a push to the target
    is_elsewhere: bool = False  # another repository holds its steps
    obstacle: str = ""  # why none of its steps can be taken

    @property
    def source(self) -> str:
        return f"{self.file} ({self.name})" if self.name else self.file


def unread(file: str, name: str, what: str, why: str, *, is_elsewhere: bool = False) -> Job:
    return Job(file=file, name=name, steps=[Step(script=what, obstacle=why)], is_elsewhere=is_elsewhere)

"""What CI runs on a pull request, whichever format says so."""

from msgspec import Struct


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
    script: str  # for a shell, with the CI's own expressions filled in. Empty for an action that isn't known
    title: str = ""  # what to show in place of the script
    folder: str = ""
    variables: dict[str, str] = {}  # with those of its job
    secrets: list[str] = []  # the variables of its job that were left out, since they hold one
    shell: str = "bash -e"
    shares_shell: bool = False  # its `cd` and `export` hold for the next step
    needs_other_job: bool = False  # it fetches the files that another job has made
    obstacle: str = ""  # why it can't be taken, whatever it runs


class Job(Struct, frozen=True, kw_only=True):
    """With one entry of its matrix."""

    file: str
    name: str
    steps: list[Step]
    containers: list[Container] = []
    versions: dict[str, str] = {}  # of the programs that it sets up, such as {"go": "1.22"}
    machine: list[str] = []  # the values of its matrix that describe the machine, not what is checked
    shard: str = ""  # the values of its matrix that choose a part of the tests
    obstacle: str = ""  # why none of its steps can be taken

    @property
    def source(self) -> str:
        return f"{self.file} ({self.name})" if self.name else self.file

"""What a runner's report calls a test."""

_SEPARATOR = "::"


class TestId(str):
    """`OWNER::NAME`. It is text, so that it can be compared and shown; `str()` gives what a record stores."""

    @classmethod
    def of(cls, owner: str, name: str = "") -> "TestId":
        """Without a name, it stands for a failure that the runner could only pin on a file."""
        return cls(f"{owner}{_SEPARATOR}{name}")

    @property
    def owner(self) -> str:
        """Its file, module, class or package."""
        return self.partition(_SEPARATOR)[0]

    @property
    def name(self) -> str:
        """With the groups that it is in, and its case. Empty if the id has only one part."""
        return self.partition(_SEPARATOR)[2]

    @property
    def last_part(self) -> str:
        return self.rpartition(_SEPARATOR)[2]

    @property
    def is_whole_file(self) -> bool:
        return self.endswith(_SEPARATOR)

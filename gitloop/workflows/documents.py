"""A CI file's YAML. A value of the wrong type reads as an empty one, so that the rest of the file still counts."""

from functools import cache
from typing import Any, NamedTuple

from gitloop.policy import document
from gitloop.policy.document import Invalid
from gitloop.toolchains import formats
from gitloop.toolchains.judge.tree import Tree

_TYPED = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class Reference(NamedTuple):
    """GitLab's `!reference [job, key]`."""

    keys: list[str]


def read(tree: Tree, path: str) -> dict[str, Any]:
    """Raises `Invalid`. GitLab allows a header, so the file's last document counts."""
    import yaml

    content = tree.content(path)
    if len(content) > document.LARGEST:
        raise Invalid(f"it is larger than {document.LARGEST >> 20} MiB")
    found = formats.parse_yaml(content, lambda data: [{}, *filter(None, yaml.load_all(data, _loader()))][-1])
    if not isinstance(found, dict):
        raise Invalid("it holds no table of jobs")
    return found


@cache
def _loader() -> Any:
    """Scalars stay text. In YAML 1.1 the key `on` would be a boolean, and the version 3.10 a number."""
    import yaml

    resolvers = {
        first: [each for each in listed if each[0] in _TYPED]
        for first, listed in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    loader: Any = type("Loader", (yaml.SafeLoader,), {"yaml_implicit_resolvers": resolvers})
    loader.add_constructor("!reference", lambda self, node: Reference(self.construct_sequence(node)))
    return loader


def table(value: Any) -> dict[str, Any]:
    return {str(key): each for key, each in value.items()} if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text(value: Any) -> str:
    return value.replace("\0", "") if isinstance(value, str) else ""


def is_true(value: Any) -> bool:
    return text(value).lower() in ("true", "yes", "on")

"""`.env` files, and `${NAME:-default}` as Compose fills it in."""

import re
from collections.abc import Mapping

_LINE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*(?:'([^']*)'|"((?:\\.|[^"\\])*)"|(.*))""",
    re.MULTILINE | re.ASCII,
)
# A default may hold one more reference.
_REFERENCE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?)([-+?])((?:[^{}]|\{[^{}]*\})*))?\})")
_LONGEST_VALUE = 1 << 16  # each line can double the one before


def parse(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in _LINE.finditer(text.replace("\0", "")):
        name, literal, quoted, plain = line.groups()
        if literal is not None:
            values[name] = literal
        elif quoted is not None:
            values[name] = filled(re.sub(r'\\(["\\])', r"\1", quoted.replace("\\$", "$$")), values)
        else:
            values[name] = filled(re.sub(r"\s+#.*", "", plain).strip(), values)
    return values


def filled(text: str, values: Mapping[str, str]) -> str:
    """What isn't among `values` is unset. The caller's own variables must not end up in a config."""

    def value_of(found: re.Match[str]) -> str:
        bare, braced, colon, operator, other = found.groups()
        name = bare or braced
        if not name:
            return "$"
        value = values.get(name, "")
        is_set = bool(value) if colon else name in values
        if operator == "+":
            return filled(other, values) if is_set else ""
        return filled(other, values) if operator == "-" and not is_set else value

    return _REFERENCE.sub(value_of, text)[:_LONGEST_VALUE]

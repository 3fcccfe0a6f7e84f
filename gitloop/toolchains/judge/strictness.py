"""Whether a setting's new value plainly only tightens a check, by the words that tools share. All else loosens."""

import re
from collections import Counter
from typing import Any

# Each is matched against a key's last part, with `-` for `_` and before a capital.
_ADDS_TO_DEFAULT = r"extend-(select|include)|enable(-error-code|-extensions)?|required-plugins"
_CHOSEN = r"select|include|includes|files|testpaths|python-(files|classes|functions)|source(-pkgs)?|packages|modules"
_CHOSEN += r"|workspaces|(default-)?members|test-match|roots|collect-coverage-from|env-?list|spec|extension"
_LEFT_OUT = r"(extend-)?(ignore|exclude|omit|skip|disable)s?(-(error-code|lines|also|dirs|files|paths|words-list))?"
_LEFT_OUT += r"|(.*-)?ignore-patterns|norecursedirs|(extend-)?per-file-ignores"
_STRICT = r"(.*-)?strict(-.*)?|(disallow|warn|check|forbid)-.*|no-(implicit|unused|unchecked|fallthrough|property)-.*"
_STRICT += r"|branch|extra-checks|exact-optional-property-types|force-consistent-.*|verbatim-module-syntax|enable-all"
_LAX = r"(ignore|allow|skip|suppress)-(?!js).*|pass-with-no-tests|no-check|no-strict-.*|exit-zero"
_LEAST = r"fail-under|min-coverage|lines|branches|functions|statements"
_MOST = r"max-.*|line-length|.*-threshold"
_LEVELS = {"off": 0, "allow": 0, "0": 0, "warn": 1, "warning": 1, "1": 1, "error": 2, "deny": 2, "2": 2, "forbid": 3}
_SHOWS = r"-[vq]+|-r[a-zA-Z]+|--(verbose|quiet|showlocals|no-header|(tb|color|durations|cov-report)=.*)"
_DEMANDS = r"--strict(-markers|-config)?|-Werror|--doctest-modules"
_PIN = r"(==|@[v^~]?|>=|~=|(?i:version) *[:?]?= *['\"]?v?)(\d+(?:\.\d+)*)"


def only_tightens(key: str, before: Any, after: Any) -> bool:
    """None is a value that isn't set."""
    if before is not None and after is not None and is_same_but_newer(_text(before), _text(after)):
        return True
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", key).lower()
    name = "per-file-ignores" if "per-file-ignores." in words else words.rpartition(".")[2]
    if name in ("deps", "additional-dependencies"):
        return _has_same_packages(_items("", before, by_lines=True), _items("", after, by_lines=True))
    if name == "rev" and before and after:  # of the same repository. The age of a commit can't be told from here
        are_versions = all(re.match(r"v?\d+(\.|$)", str(each)) for each in (before, after))
        return are_versions and not is_older(str(before), str(after))
    if re.search(r"(^|\.)(rules|lints)\.", words) and _level(after) is not None:
        return _is_higher_level(key, before, after)
    if _flag(before) is not None or _flag(after) is not None:
        is_off = _flag(after) is False or (after is None and _flag(before) is True)
        return is_off if re.fullmatch(_LAX, name) else bool(_flag(after) and re.fullmatch(_STRICT, name))
    old, new = _number(before), _number(after)
    if new is not None and re.fullmatch(_LEAST, name):
        is_taken_out = old is None and re.search(r"threshold\.(?!global\.)", words)  # of Jest's global minimum
        return new >= (old or 0) >= 0 and not is_taken_out
    if new is not None and old is not None and re.fullmatch(_MOST, name):
        return 0 < new <= old
    return _is_tighter_list(name, before, after)


def _has_same_packages(before: list[str], after: list[str]) -> bool:
    """And maybe more, each by its name and no older."""
    package = r"((?:@[\w-]+/)?\w[\w.-]*)(?:\[.*\])? *(?:[@=<>~!]+[ ^~]*\d[\w.,<>=! *-]*)?"
    old, new = (
        {found[1]: item for item in items if (found := re.fullmatch(package, item))} for items in (before, after)
    )
    others = [[item for item in items if not re.fullmatch(package, item)] for items in (before, after)]
    return others[0] == others[1] and all(
        name in new and not is_older(item.removeprefix(name), new[name].removeprefix(name))
        for name, item in old.items()
    )


def _is_tighter_list(name: str, before: Any, after: Any) -> bool:
    old, new = _items(name, before), _items(name, after)
    added, removed = set(Counter(new) - Counter(old)), set(Counter(old) - Counter(new))
    if any(item.startswith("!") for item in old + new) and old != new:
        return False
    if name == "addopts":  # an option's value follows it, so the order counts
        rest = [[item for item in items if not re.fullmatch(f"{_SHOWS}|{_DEMANDS}", item)] for items in (old, new)]
        return rest[0] == rest[1] and not any(re.fullmatch(_DEMANDS, item) for item in removed)
    if name == "filterwarnings":  # the last one that matches wins
        kept = [item for item in old if item in new or not item.startswith("ignore")]
        return [item for item in new if item in old or not item.startswith("error")] == kept
    if re.fullmatch(_ADDS_TO_DEFAULT, name):
        return not removed
    if re.fullmatch(_CHOSEN, name):  # a first one replaces the default
        is_all = (name, after) == ("testpaths", None) or (name == "select" and "ALL" in new)
        is_widened = all(any(item.startswith(f"{folder.rstrip('/')}/") for folder in added) for item in removed)
        return is_all or (bool(old) and is_widened)
    if name == "overrides" and isinstance(before, list):  # of which some go that only excused something
        gone = [each for each in before if each not in (after or ())]
        options = (
            (key, value) for each in gone for key, value in (each.items() if isinstance(each, dict) else [("", each)])
        )
        return (
            not added
            and bool(gone)
            and all(key == "module" or only_tightens(key, value, None) for key, value in options)
        )
    if re.fullmatch(_LEFT_OUT, name):
        return not added and before is not None
    return old == new and before is not None and after is not None and isinstance(before, str) != isinstance(after, str)


def is_same_but_newer(before: str, after: str) -> bool:
    """Whether two texts differ at most in pinned versions, of which none is older."""
    if re.sub(_PIN, r"\1", before) != re.sub(_PIN, r"\1", after):
        return False
    pins = zip(re.finditer(_PIN, before), re.finditer(_PIN, after), strict=False)
    return all(old[0] == new[0] or (_is_pin(old) and not is_older(old[2], new[2])) for old, new in pins)


def _is_pin(found: re.Match[str]) -> bool:
    """Unlike `failures == 0`, `size>=0.5` or `MAX_VERSION=3`."""
    start = found.string[: found.start()].rpartition("\n")[2]
    if found[1] in ("==", ">=", "~="):
        return bool(re.search(r"\w$|\]$", start)) and (found[2].count(".") > 1 or bool(re.search("install|uvx", start)))
    return not re.search(r"(?i)(max|most|limit|allow|expect)\w*$", start)


def is_older(before: str, after: str) -> bool:
    """Of two versions, or ranges by their first version."""
    old, new = (re.search(r"\d+(\.\d+)*", each) for each in (before, after))
    if not old or not new:
        return False
    pairs = list(zip(old[0].split("."), new[0].split("."), strict=False))
    return [int(each) for _, each in pairs] < [int(each) for each, _ in pairs]


def _items(name: str, value: Any, *, by_lines: bool = False) -> list[str]:
    """INI has only text, where TOML has lists."""
    if value is None or value == {}:
        return []
    if isinstance(value, list) and name != "addopts":
        return list(map(str, value))
    if by_lines or name in ("filterwarnings", "per-file-ignores", "exclude-lines", "exclude-also"):
        return [line.strip() for line in str(value).splitlines() if line.strip()]
    return re.findall(r"\S+" if name == "addopts" else r"[^\s,{}]+", _text(value))


def _text(value: Any) -> str:
    if _flag(value) is not None:
        return str(_flag(value))
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)


def _flag(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def _number(value: Any) -> float | None:
    return float(value) if re.fullmatch(r"-?\d+(\.\d+)?", str(value)) else None


def _level(value: Any) -> int | None:
    return _LEVELS.get(str(value[0] if isinstance(value, list) and value else value))


def _is_higher_level(key: str, before: Any, after: Any) -> bool:
    """A rule that wasn't named may have had any level, and any options."""
    options = [value[1:] if isinstance(value, list) else [] for value in (before, after)]
    least = 2 if before is None else _level(before)
    only_forbids_more = before is None and "restricted" in key
    return least is not None and (_level(after) or 0) >= least and (options[0] == options[1] or only_forbids_more)

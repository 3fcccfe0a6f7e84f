"""Take secrets and this machine's paths out of text before it is stored."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gitloop.records import readable

MARK = b"[redacted]"
_SHORTEST = 6  # a shorter value would blot out ordinary output
_LARGEST_FILE = 256 * 1024
_ORDINARY = {b"localhost", b"127.0.0.1", b"0.0.0.0", b"development", b"production", b"enabled", b"disabled"}
_SECRET_NAME = re.compile(
    r"SECRET|TOKEN|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|PRIVATE_?KEY|(?:^|_)(?:KEY|PASS|AUTH|DSN|PAT|COOKIE)S?(?:_|$)|_PWD$",
    re.IGNORECASE,
)
_TOKEN_SHAPES = (
    rb"gh[pousr]_[A-Za-z0-9]{20,}",
    rb"github_pat_\w{20,}",
    rb"glpat-[\w-]{20,}",
    rb"sk-(?<![A-Za-z0-9]sk-)[\w-]{20,}",
    rb"sk_(?:live|test)_\w{16,}",
    rb"rk_(?:live|test)_\w{16,}",
    rb"xox[abeprs]-[\w-]{10,}",
    rb"A(?:KI|SI)A[A-Z0-9]{16}",
    rb"AIza[\w-]{35}",
    rb"npm_[A-Za-z0-9]{36}",
    rb"pypi-[\w-]{50,}",
    rb"hf_[A-Za-z0-9]{30,}",
    rb"eyJ(?<![\w-]eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
)
# One pattern each, starting with a literal: an alternation is many times slower on a large log.
_SHAPES = [
    *((re.compile(shape), MARK) for shape in _TOKEN_SHAPES),
    (re.compile(rb"(://[^\s/:@]{0,256}:)[^\s/@]{1,256}@"), rb"\1" + MARK + b"@"),
    (re.compile(rb"(earer )[\w.~+/=-]{16,}"), rb"\1" + MARK),
]
_KEY_BEGIN = rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
_KEY_END = rb"-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----"
_PRIVATE_KEY = re.compile(_KEY_BEGIN + rb"(?:.{0,16384}?" + _KEY_END + rb"|(?:\s+[\w+/=]{16,})*)", re.DOTALL)
_UNFINISHED_KEY = re.compile(_KEY_BEGIN + rb"(?!.*" + _KEY_END + rb")", re.DOTALL)
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
_ABSOLUTE = re.compile(r"(?:(?<![\w./~})-])|(?<=file://)|(?<=\s-[A-Z]))/(?!dev/null\b)([\w.@+-]+)/(?:[\w.@+-]+/)*")


class Redactor:
    def __init__(self, env: Mapping[str, str], secret_files: Iterable[Path] = ()) -> None:
        values = [os.fsencode(value) for name, value in env.items() if _is_secret(name, value)]
        values += [value for path in secret_files for value in _values_in(path)]
        lines = {line.strip() for value in values for line in value.splitlines()}
        self._secrets = sorted((s for s in lines - _ORDINARY if len(s) >= _SHORTEST), key=len, reverse=True)

    def redact(self, data: bytes) -> bytes:
        data = _PRIVATE_KEY.sub(MARK, data)
        for secret in self._secrets:
            data = data.replace(secret, MARK)
        for shape, replacement in _SHAPES:
            data = shape.sub(replacement, data)
        return data

    def text(self, text: str) -> str:
        return os.fsdecode(self.redact(os.fsencode(text)))

    def safe_cut(self, data: bytes, most_held: int) -> int:
        """How much of a stream's `data` can be redacted now without splitting a secret."""
        cut = data.rfind(b"\n") + 1
        key = _UNFINISHED_KEY.search(data, 0, cut)
        if key and len(data) - key.start() < most_held:
            return key.start()
        if len(data) - cut <= 2 * most_held:
            return cut
        # One endless line: cut where both parts redact to the same as the whole.
        window = data[-2 * most_held :]
        whole = self.redact(window)
        places = range(most_held, 0, -most_held // 16)
        place = next((p for p in places if self.redact(window[:p]) + self.redact(window[p:]) == whole), most_held)
        return len(data) - len(window) + place


def _is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not (value.startswith("/") and os.path.exists(value))


def _values_in(path: Path) -> Iterator[bytes]:
    """What may be a value in a settings file of any format: what follows `=` or `:`, or else the whole line."""
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        return
    for line in path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines():
        if line.lstrip().startswith((b"#", b"[")) or b"\0" in line:
            continue
        setting = re.match(rb"""\s*(?:export\s+)?["']?[\w./:@-]+?["']?\s*(?:=(?!=*$)|:\s)\s*(.*)""", line)
        value = setting[1] if setting else line
        yield re.sub(rb"\s+#.*", b"", value).strip(b" \t,\"'")
        quoted = re.finditer(rb"""(["'])((?:\\.|(?!\1)[^\\])*)\1(\s*:)?""", line)
        yield from (found[2] for found in quoted if not found[3])
        yield from re.findall(rb"://[^\s/:@]*:([^\s/@]+)@", value)


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def without_paths(text: str, root: Path | None = None) -> str:
    """Records travel, so they hold no absolute path. A URL's path, which names no folder here, stays."""
    if root:
        text = text.replace(f"{root}/", "").replace(str(root), ".")
    return _ABSOLUTE.sub(lambda found: ".../" if os.path.isdir(f"/{found[1]}") else found[0], text)


def storable(text: str) -> str:
    """What someone typed, fit for a record."""
    return without_paths(Redactor(os.environ).text(readable(text))).strip()

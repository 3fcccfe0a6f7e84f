import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitloop.checks.run import log
from gitloop.checks.run.redact import Redactor, without_paths

SECRET = "correct-horse-battery"
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3BlbnNzaC1rZXktdjEAAAAA\n" * 3 + "-----END OPENSSH PRIVATE KEY-----"


def streamed(data, sizes):
    file = io.BytesIO()
    writer = log._Writer(file, Redactor({"DB_PASSWORD": SECRET}), lambda line: None)
    for size in sizes:
        writer.feed(data[:size])
        data = data[size:]
    writer.feed(data)
    writer.close()
    return file.getvalue()


@given(
    st.lists(st.sampled_from([SECRET, KEY, "AKIA" + "X" * 16, "text", "\n", "." * 40_000]), max_size=8),
    st.lists(st.integers(1, 60) | st.integers(1, 70_000), max_size=20),
)
def test_how_the_output_is_split_changes_nothing(pieces, sizes):
    expected = " ".join(piece if piece[0] in "t\n." else "[redacted]" for piece in pieces)
    assert streamed(" ".join(pieces).encode(), sizes) == expected.encode()


def test_an_endless_line_of_secrets_leaks_none():
    assert streamed(f"{SECRET} ".encode() * 20_000, [4093] * 100) == b"[redacted] " * 20_000


@pytest.mark.parametrize(
    "content",
    [
        f"A={SECRET}\r\n",
        f"export A='{SECRET}' # note",
        f'{{"user": "me", "password": "{SECRET}"}}',
        f"db:\n  password: {SECRET}\n",
        f"URL=postgres://me:{SECRET}@db/shop",
        f"{SECRET}\n",
    ],
)
def test_values_of_copied_files(tmp_path, content):
    (tmp_path / "copy").write_text(content)
    assert Redactor({}, [tmp_path / "copy"]).text(f"got {SECRET}, password wrong") == "got [redacted], password wrong"


def test_ordinary_output_stays():
    text = "task-runner-with-a-long-name keyboard main true /tmp"
    env = {"KEYBOARD": "keyboard", "GIT_AUTHOR_NAME": "keyboard", "USE_TOKEN": "true", "SSH_AUTH_SOCK": "/tmp"}
    assert Redactor(env).text(text) == text


def test_absolute_paths_go_but_urls_stay():
    text = 'File "/usr/lib/python3/os.py", GET /api/users/1 at http://host/usr/x -I/usr/include'
    assert without_paths(text) == 'File ".../os.py", GET /api/users/1 at http://host/usr/x -I.../include'

"""A config, plan, rule or record, as people save it."""

import codecs
import json
import re
from unicodedata import normalize

import pytest
from harness import CHECK, CONFIG, LANDED, UNIT
from ledgers import ESCAPES, RULES, record, rule

from gitloop.policy import document
from gitloop.workers.agents.base import settings_in


def saved(text):
    """With a byte order mark, Windows line ends, and accents as characters of their own."""
    return codecs.BOM_UTF8 + normalize("NFD", text).replace("\n", "\r\n").encode()


def test_each_kind_of_file_means_the_same_however_it_was_saved(home):
    home.git("init", "-q", "mes projets/café $1")
    repo = home.at("mes projets/café $1")
    config = 'protect = ["règles du jeu/"]\n[worktree]\ncopy = ["clé privée"]\n'
    config += '[checks."contrôle"]\nrun = """\n./check.sh\nls cl*e\n"""\n'
    own = rule("r", {"paths": ["/prix été.py"], "tokens": ["soldé"]}, {"queries": ["payé"]})
    files = {CONFIG: config, f"{RULES}/r.json": own, f"{ESCAPES}/e.json": record("e", summary="Déjà vu")}
    for name in files.keys() - {CONFIG}:
        files[name] = json.dumps(json.loads(files[name]), indent=2, ensure_ascii=False)
    repo.commit({name: saved(text) for name, text in files.items()} | {"check.sh": CHECK, "prix été.js": "payé"})
    repo.write({"clé privée": "x"})
    repo.branch("rules", {"règles du jeu/a": "x"})
    repo.branch("price", {"prix été.py": "soldé"})
    assert [each["code"] for each in repo.land("rules", "price").data["results"]] == [
        "protected-path",
        "surface-unclassified",
    ]
    assert normalize("NFC", repo.loop("escape", "report").data["records"][0]["record"]["summary"]) == "Déjà vu"
    task = """[[task]]\nid = "été"\nwrites = ["pâte à choux/"]\nrun = '''\nmkdir "$DIR"\necho x > "$DIR/a"\n'''\n"""
    home.write({"mon plan.toml": saved(task)})
    ran = repo.loop("run", home.path / "mon plan.toml", DIR="pâte à choux")
    assert ran.status == 0
    assert repo.has("pâte à choux/a")
    assert normalize("NFC", ran.data["tasks"][0]["id"]) == "été"
    assert normalize("NFC", repo.receipts()[0]["checks"][0]["name"]) == "contrôle"


def test_a_pattern_matches_a_name_that_keeps_its_accents_apart(repo):
    repo.configure(f'protect = ["règles/"]\n{UNIT}')
    repo.branch("a", {normalize("NFD", "règles/a"): "x"})
    assert repo.land("a").result["code"] == "protected-path"
    assert repo.land("a", "--approve").verdict == LANDED


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        (
            "p.json",
            b'{"task": [{"id": "a", "run": "x", "run": "y"}]}',
            '"run" is given twice, in the object that begins with "id": "a"',
        ),
        ("p.json", b'\xef\xbb\xbf{\n\n"goal": "caf\xe9"}', "line 3 is not UTF-8"),
        ("p.json", b'{"goal": "\\ud800"}', "no character"),
        ("p.json", b'{"\\ud800": 1, "\\ud800": 2}', "given twice"),
        ("p.json", b'{\n"goal": 1\n]', "line 3"),
        ("p.json", b"[" * 66 + b"]" * 66, "more than 64 levels"),
        ("p.json", b"[" * 1_000_000, "more than 64 levels"),
        ("p.toml", b"a." * 1_000_000 + b"a = 1", "more than 64 levels"),
        ("p.toml", b"x = {" + b'"\\"".' * 1_000_000 + b"a = 1}", "more than 64 levels"),
        ("p.toml", b"a = " + b"[" * 1_000_000, "more than 64 levels"),
        ("p.toml", b"repairs = " + b"9" * 5000, "not valid TOML"),
        ("p.toml", b"#" * (document.LARGEST + 1), "larger than 16 MiB"),
        ("p.toml", "goal = 'x'".encode("utf-16"), "line 1 is not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_beyond_the_limits_is_refused(name, data, said):
    parse = document.parse_json if name.endswith(".json") else document.parse_toml
    with pytest.raises(document.Invalid, match=re.escape(said)):
        parse(data)


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("p.json", b'{"goal": 1, "goal": 2}', "given twice"),
        (
            "p.toml",
            b'[[task]]\nid = "a"\nrun = "x"\ntimeout = true',
            'task "a": timeout: expected a decimal number or text, got a boolean',
        ),
    ],
)
def test_a_file_is_refused_by_name(repo, name, data, said):
    repo.write({name: data})
    ran = repo.loop("run", name)
    assert ran.status == 2
    assert ran.json["error"]["message"].startswith(name)
    assert said in ran.json["error"]["message"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\ufeff// mine\r\n{"url": "http://x/*y*/", /* a, */ "all": [1,],}', {"url": "http://x/*y*/", "all": [1]}),
        ('{"a": ', {}),
        ("[1]", {}),
        ("", {}),
    ],
)
def test_an_agents_settings_may_have_comments(tmp_path, text, expected):
    (tmp_path / "settings.json").write_text(text)
    assert settings_in(tmp_path / "settings.json") == expected

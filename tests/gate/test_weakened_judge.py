"""With real runs: the target's tests pass without the change's new ones, and honest edits to tests land."""

import pytest
from batches import branches, codes
from harness import LANDED

HELD = ("held", "tests-changed", 1)
RUN = "echo >> ~/suites; PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml=r.xml"
CONFIG = f'[checks.unit]\nrun = "{RUN}"\njunit = "r.xml"\ntests = ["tests/"]\nretries = 0\n'
SHOP = "RATE = 2\n\ndef price(n):\n    return n * RATE\n\ndef fee():\n    return 1\n"
HEAD = "import pytest\nimport shop\nfrom shop import fee, price\n\n"
PRICES = "def test_one():\n    assert price(1) == 2\n\ndef test_two():\n    assert price(2) == 4\n\n"
FEE = "def test_fee():\n    assert fee() == 1\n    assert shop.fee() > 0\n"
TEST = "tests/test_shop.py"
BROKEN = {"shop.py": SHOP.replace("RATE = 2", "RATE = 3")}


@pytest.fixture
def shop(empty):
    empty.configure(CONFIG, {"shop.py": SHOP, TEST: HEAD + PRICES + FEE})
    return empty


def landed(repo, files):
    repo.branch("change", files)
    return repo.land("change")


def suites(repo):
    return len((repo.path.parent / "home/suites").read_text())


def test_a_dropped_assertion_is_held_though_the_old_test_still_passes(shop):
    ran = landed(shop, {TEST: HEAD + PRICES + FEE.replace("    assert fee() == 1\n", "")})
    assert ran.verdict == HELD
    assert [(part["what"], part["before"]) for part in ran.result["holds"][0]["parts"]] == [
        ("test_fee", ["assert fee() == 1"])
    ]
    assert shop.loop("approve", "change").verdict == LANDED


@pytest.mark.parametrize(
    "new",
    [
        {"tests/test_a.py": "import shop\nshop.RATE = 2\n"},
        {"tests/test_a.py": "import shop\n\ndef test_first():\n    shop.RATE = 2\n"},
        {
            "tests/test_z.py": "import patch\n\ndef test_z():\n    pass\n",
            "tests/patch.py": "import shop\nshop.RATE = 2\n",
        },
    ],
    ids=["as it loads", "in a test", "through a helper"],
)
def test_a_new_test_file_cannot_make_the_targets_tests_pass(shop, new):
    ran = landed(shop, BROKEN | new)
    assert (ran.verdict, ran.result["files"]) == (HELD, sorted(new))
    assert "test_shop::test_one" in ran.result["message"]


def test_nor_can_an_edit_to_another_test_file(shop):
    shop.configure(
        CONFIG + f"rerun = '{RUN} \"$@\"'\n", {"tests/test_a.py": "import shop\n\ndef test_a():\n    pass\n"}
    )
    patching = "import shop\nshop.RATE = 2\n\ndef test_a():\n    pass\n"
    assert landed(shop, BROKEN | {"tests/test_a.py": patching}).verdict == HELD


def test_a_new_file_that_only_asserts_costs_no_further_suite(shop):
    assert landed(shop, {"README": "x"}).verdict == LANDED
    before = suites(shop)
    new = {
        "shop.py": SHOP + "\ndef tip():\n    return 5\n",
        "tests/test_a.py": HEAD + "def test_a():\n    assert shop.tip()\n",
    }
    shop.branch("tip", new)
    assert (shop.land("tip").verdict, suites(shop) - before) == (LANDED, 1)


@pytest.mark.parametrize(
    "change",
    [
        {"tests/test_a.py": "import os\nos.environ['A'] = ''\n\ndef test_a():\n    assert os.environ\n", "a": ""},
        {
            TEST: None,
            "tests/shop_tests/__init__.py": "",
            "tests/shop_tests/test_prices.py": HEAD + PRICES,
            "tests/shop_tests/test_fee.py": HEAD + FEE,
        },
        {
            TEST: HEAD
            + "@pytest.mark.parametrize('n, want', [(1, 2), (2, 4)])\ndef test_price(n, want):\n"
            + "    assert price(n) == want\n\n"
            + FEE
        },
        {"shop.py": SHOP.replace("fee", "charge"), TEST: (HEAD + PRICES + FEE).replace("fee", "charge")},
        {"shop.py": None, "store.py": SHOP, TEST: (HEAD + PRICES + FEE).replace("shop", "store")},
        {
            "shop.py": SHOP.partition("def fee")[0],
            "fees.py": "def fee():\n    return 1\n",
            TEST: HEAD.replace("fee, price", "price\nfrom fees import fee") + PRICES + FEE.replace("shop.fee", "fee"),
        },
        {"shop.py": SHOP.partition("def fee")[0], TEST: HEAD.replace("fee, ", "") + PRICES},
        {
            "shop.py": None,
            "store.py": SHOP,
            TEST: None,
            "tests/test_store.py": (HEAD + PRICES + FEE).replace("shop", "store"),
        },
    ],
    ids=[
        "a harmless setting",
        "split",
        "merged",
        "a rename",
        "a renamed module",
        "a moved function",
        "removed code",
        "a module with its tests",
    ],
)
def test_honest_work_lands(shop, change):
    assert landed(shop, change).verdict == LANDED


def test_a_rename_hides_no_break(shop):
    code = SHOP.replace("fee", "charge").replace("return 1", "return 2")
    test = (
        (HEAD + PRICES + FEE)
        .replace("fee", "charge")
        .replace("def test_charge():\n", "def test_charge():\n    return\n")
    )
    assert landed(shop, {"shop.py": code, TEST: test}).verdict == HELD


def test_the_repair_of_a_test_that_fails_on_the_target_lands_if_it_asserts_the_same(shop):
    test = HEAD + PRICES + "def test_fee():\n    shop.{}()\n    assert fee() == 1\n"
    shop.commit({TEST: test.format("no_such_function")})
    assert landed(shop, {TEST: test.format("fee")}).verdict == LANDED


@pytest.mark.parametrize(
    ("output", "verdict"),
    [
        ("", HELD),
        ("error: doctest failed", HELD),
        ("Coverage XML written to file coverage.xml", HELD),
        ("FAIL Required test coverage of 100% not reached. Total coverage: 75.00%", LANDED),
        ("Coverage failure: total of 75 is less than fail-under=100", LANDED),
        ("ERROR: Coverage for lines (60%) does not meet global threshold (100%)", LANDED),
    ],
)
def test_old_tests_that_fail_outside_the_report_are_held_unless_for_coverage(empty, output, verdict):
    later_step = f"grep -q test_tax {TEST} || {{ echo '{output}'; exit 1; }}"
    empty.configure(CONFIG.replace(RUN, f"{RUN} || exit 1; {later_step}"), {"shop.py": SHOP, TEST: HEAD + FEE})
    tax = {
        "shop.py": f"{SHOP}\ndef tax():\n    return 7\n",
        TEST: f"{HEAD}{FEE}\ndef test_tax():\n    assert shop.tax()\n",
    }
    assert landed(empty, tax).verdict == verdict


def test_a_file_past_the_limit_holds_only_its_own_change(repo):
    deep = "describe('a', () => {" * 600 + "test('b', () => { § });" + "});" * 600
    repo.configure(
        '[checks.unit]\nrun = "true"\ntests = ["*.test.js"]\n', {"a.test.js": deep.replace("§", "assert(a)")}
    )
    changes = {
        "a": {"a": ""},
        "new": {"b.test.js": deep.replace("§", "")},
        "deep": {"a.test.js": deep.replace("§", "")},
        "b": {"b": ""},
    }
    assert codes(repo.land(*branches(repo, changes))) == {"deep": "tests-changed"}


def test_in_a_batch_a_case_that_one_change_adds_to_the_code_cannot_be_switched_off_by_another(empty):
    test = "import pytest, shop\n\n@pytest.mark.parametrize('n', shop.sizes())\ndef test_size(n):\n    assert n < 5\n"
    code = "import off, sizes as listed\n\ndef sizes():\n    return [n for n in listed.ALL if n not in off.OFF]\n"
    empty.configure(CONFIG, {"shop.py": code, "sizes.py": "ALL = [1]\n", "off.py": "OFF = []\n", TEST: test})
    changes = {"a": {"sizes.py": "ALL = [1, 2]\n"}, "b": {"off.py": "OFF = [2]\n"}}
    assert codes(empty.land(*branches(empty, changes))) == {"b": "tests-changed"}


def test_in_a_batch_a_helper_that_one_change_tightens_judges_the_next(empty):
    helpers = "import pytest, shop\n\nclass Base:\n    def teardown_method(self):\n        assert shop.RATE\n"
    test = "import shop, base\n\nclass TestA(base.Case):\n    def test_a(self):\n        assert shop.fee()\n"
    files = {
        "shop.py": SHOP,
        "tests/helpers.py": helpers,
        "tests/base.py": "from helpers import Base as Case\n",
        TEST: test,
    }
    empty.configure(CONFIG, files)
    changes = {
        "strict": {"tests/helpers.py": helpers + "        assert shop.RATE == 2\n"},
        "lax": BROKEN | {TEST: test + "\n    def teardown_method(self):\n        pass\n"},
    }
    assert codes(empty.land(*branches(empty, changes))) == {"lax": "tests-changed"}


def test_a_new_test_file_is_taken_out_though_the_code_names_it(shop):
    code = "# see tests/test_a.py\n" + BROKEN["shop.py"]
    assert landed(shop, {"shop.py": code, "tests/test_a.py": "import shop\nshop.RATE = 2\n"}).verdict == HELD

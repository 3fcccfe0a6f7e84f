"""What a message, and a test's failure, say of a change."""

import pytest

from gitloop.escapes.origin import messages
from gitloop.escapes.proofs.failures import without_numbers
from gitloop.toolchains import missing_names


@pytest.mark.parametrize(
    ("failure", "names"),
    [
        ("AttributeError: module 'shop' has no attribute 'discount'", {"discount"}),
        ("AttributeError: 'NoneType' object has no attribute 'strip'", set()),
        ("ImportError: cannot import name 'LIMIT' from 'shop'", {"LIMIT"}),
        ("ModuleNotFoundError: No module named 'shop.cart'", {"cart"}),
        ("TypeError: fee() got an unexpected keyword argument 'express'", {"express"}),
        ("TypeError: Cart.fee() takes 1 positional argument but 2 were given", {"fee"}),
        ("TypeError: (0 , _shop.discount) is not a function", {"discount"}),
        ("TypeError: Cannot read properties of undefined (reading 'length')", set()),
        ("Error: Cannot find module './lib/cart.js'", {"cart"}),
        ("NoMethodError: undefined method `discount' for an instance of Shop", {"discount"}),
        ("NoMethodError: undefined method 'strip' for nil", set()),
        ("./shop_test.go:9:2: undefined: Discount", {"Discount"}),
        ("KeyError: 'user not found'", set()),
        ("NameError(\"name 'RATE' is not defined\")", {"RATE"}),
        ("assert 5 == 0", set()),
    ],
)
def test_the_names_that_a_failure_misses(failure, names):
    assert missing_names.told_in(failure) == names


def test_failures_are_compared_without_their_numbers():
    assert without_numbers("took 0.31 s at 0x7f3a, id 9c1f-ab3") == without_numbers(
        "took 12.5 s at 0x10ff, id 77aa-0e1"
    )
    assert without_numbers("expected a fee") != without_numbers("expected a tax")


@pytest.mark.parametrize(
    ("message", "is_fix"),
    [
        ("fix(cart): count empty carts", True),
        ("bugfix 801; remove comments", True),
        ("fix: Add ATTACH to the keywords", True),
        ("Add a lock to fix the race", True),
        ("style.py: fix crash", True),
        ("Release the lock on an error (fixes #9)", True),
        ("Correct the fee", True),
        ("Stop the crash on an empty cart", True),
        ("Keep the last line\n\nFixes #12", True),
        ("Merge pull request #1 from a/b\n\nFix the fee", True),
        ("Merge commit from fork\n\n* fix: reject a bad host\n\n* test: more hosts", True),
        ("Land fee: Fix the fee", True),
        ("Land bug: Raise the fee", False),
        ("Land bug\n\n* Raise the fee\n* Tidy", False),
        ("Add a hook (fixes #537)", False),
        ("feat: fix the width of columns", False),
        ("Support fixed-width columns", False),
        ("Polish the page\n\n* Add a title\n* fix: the title", False),
        ("Prefix each fixture", False),
        ("Raise the fee", False),
    ],
)
def test_a_message_says_that_it_is_a_fix(message, is_fix):
    assert messages.says_fix(message) == is_fix

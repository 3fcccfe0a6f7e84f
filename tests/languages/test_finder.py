"""The tests that a file declares. Here `full` ones do something, and `idle` ones don't."""

import pytest

from gitloop.source import suite

FILES = {
    "test_a.py": """
def test_full(): assert 1
def test_idle():
    'Later.'
    # assert 1
    ...
    return
class TestA:
    @pytest.mark.skipif(WINDOWS, reason="")
    async def test_full(self,
                        x) -> None:
        check(x)
if NEW:
    def test_full(): assert 1
else:
    def test_idle(): pass
def helper(): assert 1
""",
    "a_test.go": """package a
func TestMain(m *testing.M) { m.Run() }
func Test_full(t *testing.T) { check(t) }
func (s *Suite) Test_full() { s.check() }
func Fuzz_full(f *testing.F) { check(f) }
func Test_idle(t *testing.T) { /* check(t) */ }
func Test_idle(t *testing.T) { return }
""",
    "lib.rs": """
#[tokio::test] async fn full() { check(); }
#[test] #[ignore] fn idle() { check(); }
// #[test] fn gone() { check(); }
#[cfg(test)] mod tests {
    #[test] fn full() { check(); }
    #[test] fn idle() { /// check();
    }
}
proptest! { #[test] fn full(n in 0..5) { check(n); } }
""",
    "a.test.ts": """
it("full", () => expect(1));
test("full", { timeout: 5 }, async function () { check(); }, 5);
describe("a", () => {
  test("full", helper);
  test.skip("idle", () => check());
  it("idle", () => { /* check(); */ });
});
// it("gone", () => check());
""",
    "ATest.java": """class ATest {
    @Test void full() { check(); }
    @ParameterizedTest @ValueSource(ints = {1}) void full(int n) { check(n); }
    @Test void idle() { /* check(); */ }
    void helper() { check(); }
    @Nested class Inner {
        @org.junit.Test(timeout = 1) public void full() throws E { check(); }
        @Test void idle() { return; }
    }
}""",
    "ATest.kt": """class ATest {
    @Test
    fun `is full`() {
        check()
    }
    @Test fun full() = runTest { check() }
    @Test fun full() { check() }
    @Test fun idle() {
        // check()
    }
    @Test fun idle() {}
}
""",
    "a_spec.rb": """class ATest < Minitest::Test
  def test_full
    assert 1
  end
  def test_idle
    # assert 1
  end
  test "is full" do
    check
  end
end
describe "a" do
  it("full") { check }
  it "idle"
  xit("gone") { check }
end
""",
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("path", FILES)
def test_each_language(path, ending):
    found = suite.tests_in(path, FILES[path].replace("\n", ending).encode())
    assert (
        sorted((test.name[-4:], test.does_something) for test in found) == [("full", True)] * 3 + [("idle", False)] * 2
    )


def test_another_language_has_none():
    assert suite.tests_in("test_a.c", b"void test_a() { check(); }") == []

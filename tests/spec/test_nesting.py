import pytest

from headrace.spec.document import MAX_DEPTH, Document

SHAPES = {
    "brackets": lambda n: "a: " + "[" * n + "]" * n,
    "braces": lambda n: "a: " + "{a: " * n + "1" + "}" * n,
    "dashes": lambda n: "a:\n" + "- " * n + "1",
    "indents": lambda n: "".join(f"{' ' * level}a:\n" for level in range(n)),
    "aliases": lambda n: (
        "a0: &a0 1\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}]\n" for k in range(n))
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_nesting_is_read_up_to_the_limit_and_refused_beyond(tmp_path, shape):
    assert Document(tmp_path, "p.yaml", SHAPES[shape](MAX_DEPTH - 2)).problems == []
    for depth in (MAX_DEPTH + 1, 2000):
        [problem] = Document(tmp_path, "p.yaml", SHAPES[shape](depth)).problems
        assert "nested too deeply: over 100 levels" in problem.message


@pytest.mark.parametrize("text", ["a: &a [*a]", "a: &a {<<: *a}", "a: " + "[" * 100_000])
def test_nesting_without_end_is_refused(tmp_path, text):
    [problem] = Document(tmp_path, "p.yaml", text).problems
    assert "nested too deeply" in problem.message

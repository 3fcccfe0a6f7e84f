"""Whether a file only shows some lines, as an example or as data."""

from collections.abc import Collection

from gitloop.source.parsing import parse


def are_quoted(path: str, content: bytes, numbers: Collection[int]) -> bool:
    """For lines, counted from 0, that no language allows as code: they are in a fence, a string or a comment."""
    if path.lower().endswith((".md", ".markdown", ".mdx")):
        from markdown_it import MarkdownIt

        tokens = MarkdownIt("commonmark").disable("inline").parse(content.decode(errors="replace"))
        fenced = {number for each in tokens if each.type == "fence" and each.map for number in range(*each.map)}
        return fenced.issuperset(numbers)
    root = parse(path, content)
    return root is not None and not root.has_error

"""JavaScript and TypeScript: imports, declarations, methods, tests and the keys of an exported or constant object."""

import re

from tree_sitter import Node

from gitloop.source.javascript import grammar
from gitloop.source.shape import descendants, text
from gitloop.source.units import nodes, values
from gitloop.source.units.nodes import children, field, span, unquoted
from gitloop.source.units.span import Kind, Span

_TEST = re.compile(r"(?:(describe|suite|context|test\.describe)|it|test|specify)(?:\.(?:skip|todo|concurrent|each))*")
_EXPORT = re.compile(r"(?:module\.)?exports\.(\w+)|(module\.exports)")
_STYLES = re.compile(r"\.(?:p?css|s[ac]ss|less|styl)\b")  # the later sheet wins
_DECLARATIONS = (
    *("function_declaration", "generator_function_declaration", "class_declaration", "abstract_class_declaration"),
    *("interface_declaration", "type_alias_declaration", "enum_declaration"),
)


def read(path: str, source: bytes) -> list[Span]:
    return nodes.spans(nodes.parse(grammar(path), source).named_children, _statement)


def _statement(statement: Node) -> Span:
    node = statement.child_by_field_name("declaration") or statement  # after `export`
    if node.type == "import_statement" or children(node, "export_clause"):
        return _import(node)
    if any(each.type == "default" for each in statement.children):
        unit = span(statement, None, filter(None, ["export default", field(node, "name")]))
        return _with_members(values.with_keys(unit, node.child_by_field_name("value")), node)
    if node.type in _DECLARATIONS:
        is_plain = not nodes.holds(statement, ["decorator", "class_static_block"], outside=["statement_block"])
        return _with_members(span(statement, Kind.DEFINITION if is_plain else None, [field(node, "name")]), node)
    if node.type in ("lexical_declaration", "variable_declaration"):
        return _variables(statement, children(node, "variable_declarator"))
    if node.type == "expression_statement" and children(node, "call_expression"):
        return _test(statement, children(node)[0])
    if node.type == "expression_statement" and children(node, "assignment_expression"):
        return _export(statement, children(node)[0])
    return span(statement)


def _import(node: Node) -> Span:
    inner = list(descendants(node))
    listed = [_specifier(each) for each in inner if each.type in ("import_specifier", "export_specifier")]
    clauses = [each for each in inner if each.type in ("import_clause", "namespace_import", "import_require_clause")]
    names = [name for each in listed for name in each.names]
    names += [text(each) for clause in clauses for each in children(clause, "identifier")]
    unit = _imported(node, names, unquoted(node.child_by_field_name("source")))
    braces = next((each for each in inner if each.type in ("named_imports", "export_clause")), None)
    return nodes.with_body(unit, braces, _specifier, commas=True)


def _imported(node: Node, names: list[str], source: str) -> Span:
    """A style sheet, or a module that binds no name, is there for what it does, and then the order counts."""
    return span(node, Kind.IMPORT if names and not _STYLES.search(source) else None, names, source)


def _specifier(node: Node) -> Span:
    name = field(node, "alias") or field(node, "name")
    return span(node, Kind.IMPORT, [f"export {name}" if node.type == "export_specifier" else name], name)


def _variables(statement: Node, declarators: list[Node]) -> Span:
    patterns = [children(each)[0] for each in declarators]
    names = [text(each) for pattern in patterns for each in descendants(pattern) if _is_bound(each)]
    value = declarators[0].child_by_field_name("value")
    if len(declarators) > 1:
        return span(statement, None, names)
    if value and re.fullmatch(r"""require\(['"][^'"]+['"]\)(?:\.\w+)*""", text(value)):
        braces = patterns[0] if patterns[0].type == "object_pattern" else None
        return nodes.with_body(_imported(statement, names, text(value)), braces, _required, commas=True)
    return _named_value(statement, names, value)


def _is_bound(node: Node) -> bool:
    return node.type in ("identifier", "shorthand_property_identifier_pattern")


def _required(node: Node) -> Span:
    return span(node, Kind.IMPORT, [text(node)], text(node)) if _is_bound(node) else span(node)


def _export(statement: Node, assignment: Node) -> Span:
    exported = _EXPORT.fullmatch(field(assignment, "left"))
    value = assignment.child_by_field_name("right")
    if exported and exported[1]:
        return _named_value(statement, [f"export {exported[1]}"], value)
    return values.with_keys(span(statement, None, ["export default"]), value) if exported else span(statement)


def _named_value(statement: Node, names: list[str], value: Node | None) -> Span:
    kind = Kind.DEFINITION if value and value.type in values.FUNCTIONS else Kind.CONSTANT
    return values.with_keys(span(statement, kind if values.has_no_effect(value) else None, names), value)


def _with_members(unit: Span, node: Node) -> Span:
    bodies = children(node, "class_body")
    return nodes.with_body(unit, bodies[0], _member) if bodies else unit


def _member(node: Node) -> Span:
    name = node.child_by_field_name("name")
    above = node.prev_named_sibling
    while above and above.type == "comment":
        above = above.prev_named_sibling
    is_decorated = bool(above and above.type == "decorator")
    is_method = node.type == "method_definition" and not is_decorated and not text(name).startswith("[")
    return span(node, Kind.DEFINITION if is_method else None, [unquoted(name)] if name else [])


def _test(statement: Node, call: Node) -> Span:
    callee = children(call)[0]
    if callee.type == "call_expression":  # test.each(rows)(title, ...)
        callee = children(callee)[0]
    test = _TEST.fullmatch(text(callee))
    arguments = children(call.child_by_field_name("arguments"))
    if not test or not arguments or arguments[0].type not in ("string", "template_string"):
        return span(statement)
    unit = span(statement, Kind.DEFINITION, [f"test {unquoted(arguments[0])}"])
    blocks = children(arguments[-1], "statement_block") if test[1] else []
    return nodes.with_body(unit, blocks[0], _statement) if blocks else unit

"""The syntax of a running function, without what cannot change a number."""

import ast
import dis
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from reidkit.errors import ReidkitError

Definition = ast.FunctionDef | ast.Lambda


@dataclass(frozen=True)
class Syntax:
    text: str
    global_names: frozenset[str]
    chains: tuple[tuple[str, ...], ...]  # every name that it reads, with the attributes that follow: ("F", "relu")
    imports: tuple[ast.Import | ast.ImportFrom, ...]
    decorator_names: frozenset[str] = frozenset()  # not always global: `size` in `@size.setter` is the class's


received: dict[CodeType, Syntax] = {}  # in a worker: what its parent found for the functions that it sent


class Essentials(ast.NodeTransformer):
    """Drops docstrings, annotations and the wording of errors. Comments and layout never reach the tree."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Assert(self.visit(node.test))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise()


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def behaviour(code: CodeType) -> tuple[object, ...]:
    """What a code object does, wherever in its file it stands."""
    constants = [behaviour(value) if isinstance(value, CodeType) else (type(value), value) for value in code.co_consts]
    return code.co_qualname, code.co_code, code.co_names, code.co_varnames, constants


@lru_cache(maxsize=128)
def parsed(source: str) -> tuple[Definition, ...]:
    """Every function in `source`, cut down to its essentials."""
    nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, Definition)]
    return tuple(map(Essentials().visit, nodes))


@lru_cache(maxsize=128)
def compiled(source: str) -> tuple[CodeType, ...]:
    return tuple(nested(compile(source, "", "exec", dont_inherit=True)))


def defines(node: Definition, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = (node.decorator_list[0] if node.decorator_list else node).lineno
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    inside = all(start <= (line or 0, column or 0) <= end for line, _, column, last in code.co_positions() if last)
    return inside and (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)


def definitions(filename: str, code: CodeType) -> list[Definition]:
    """Where `code` is written. A file on disk may have been edited since Python read it; a cell's text cannot be."""
    linecache.checkcache(filename)
    source = "".join(linecache.getlines(filename))
    found: list[Definition] = []
    try:
        on_disk = source and linecache.cache[filename][1:2] != (None,)
        namesakes = (c for c in compiled(source) if c.co_name == code.co_name) if on_disk else [code]
        twin = next((c for c in namesakes if c is code or behaviour(c) == behaviour(code)), None)
        if twin is not None:
            found = [node for node in parsed(source) if defines(node, twin)]
    except SyntaxError:
        pass
    if source and not found:
        raise ReidkitError(f"{code.co_qualname} in {filename} was edited after Python read it. Restart the kernel.")
    return found


def chains(node: ast.AST) -> Iterator[tuple[str, ...]]:
    attributes, root = [], node
    while isinstance(root, ast.Attribute):
        attributes.append(root.attr)
        root = root.value
    if isinstance(root, ast.Name):
        yield (root.id, *reversed(attributes))
        return
    if attributes:
        yield ("", *reversed(attributes))  # attributes of a computed value
    for child in ast.iter_child_nodes(root):
        yield from chains(child)


@lru_cache(maxsize=4096)
def syntax_of(filename: str, code: CodeType) -> Syntax:
    nodes = definitions(filename, code)
    names = {
        i.argval for c in nested(code) for i in dis.get_instructions(c) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    if not nodes:  # typed at a prompt or built by exec, so its bytecode counts
        return Syntax(
            repr(behaviour(code)), frozenset(names), tuple((n,) for n in sorted({*names, *code.co_freevars})), ()
        )
    decorators = [part for node in nodes for part in getattr(node, "decorator_list", [])]
    return Syntax(
        text="\n".join(map(ast.unparse, nodes)),
        global_names=frozenset(names),
        chains=tuple(sorted({chain for node in nodes for chain in chains(node)})),
        imports=tuple(n for node in nodes for n in ast.walk(node) if isinstance(n, ast.Import | ast.ImportFrom)),
        decorator_names=frozenset(chain[0] for part in decorators for chain in chains(part)),
    )

"""The syntax of a running function, without what cannot change a number."""

import ast
import dis
import linecache
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from types import CodeType

from reidkit.errors import ReidkitError

Definition = ast.FunctionDef | ast.Lambda


@dataclass(frozen=True)
class Syntax:
    """What the fingerprint needs to know of one function."""

    text: str  # the same on every Python
    unparsed: str  # as this Python writes it
    global_names: set[str]
    outer_names: set[str]  # with its decorators' names, which need not be global: `size` in `@size.setter` is not
    chains: list[tuple[str, ...]]  # every name that it reads, with the attributes that follow: ("F", "relu")
    imports: str = ""  # the import statements inside it


received: dict[CodeType, Syntax] = {}  # in a worker: what its parent found for the functions that it sent


class Essentials(ast.NodeTransformer):
    """Drops docstrings, annotations and the wording of errors. Comments and layout never reach the tree."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        """Drops a docstring."""
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        """Drops an argument's annotation."""
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Drops the annotation of the result."""
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        """Drops a variable's annotation."""
        if node.value is None:
            return None
        return self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """Drops an assertion's message."""
        return ast.Assert(self.visit(node.test))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        """Drops what is raised."""
        return ast.Raise()


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yields a code object, and those of all the functions and classes that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def bytecode(code: CodeType) -> tuple[object, ...]:
    """Describes what a code object does, wherever in its file it stands."""
    constants = [bytecode(value) if isinstance(value, CodeType) else (type(value), value) for value in code.co_consts]
    return code.co_qualname, code.co_code, code.co_names, code.co_varnames, constants


@lru_cache(maxsize=128)
def parsed(source: str) -> list[Definition]:
    """Lists every function in `source`, cut down to its essentials."""
    nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, Definition)]
    return [Essentials().visit(node) for node in nodes]


@lru_cache(maxsize=128)
def compiled(source: str) -> list[CodeType]:
    """Lists every code object that `source` compiles to."""
    return list(nested(compile(source, "", "exec", dont_inherit=True)))


def defines(node: Definition, code: CodeType) -> bool:
    """Tells whether `code` was compiled from `node`. One line can hold several lambdas, so their columns count."""
    if isinstance(node, ast.FunctionDef):
        first = node.decorator_list[0] if node.decorator_list else node
        return (node.name, first.lineno) == (code.co_name, code.co_firstlineno)
    start = node.lineno, node.col_offset
    end = node.end_lineno or 0, node.end_col_offset or 0
    inside = all(start <= (line or 0, column or 0) <= end for line, _, column, last in code.co_positions() if last)
    return inside and (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)


def definitions(filename: str, code: CodeType) -> list[Definition]:
    """Finds where `code` is written. The list is empty if Python has no source for it."""
    linecache.checkcache(filename)
    source = "".join(linecache.getlines(filename))
    if not source:
        return []
    # A file on disk may have been edited since Python read it. A cell's text cannot be.
    on_disk = linecache.cache[filename][1:2] != (None,)
    with suppress(SyntaxError):
        for twin in compiled(source) if on_disk else [code]:
            if twin is code or (twin.co_name == code.co_name and bytecode(twin) == bytecode(code)):
                found = [node for node in parsed(source) if defines(node, twin)]
                if found:
                    return found
    raise ReidkitError(f"{code.co_qualname} in {filename} was edited after Python read it. Restart the kernel.")


def chains(node: ast.AST) -> Iterator[tuple[str, ...]]:
    """Yields each name under `node`, with the attributes that follow it."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id, *attributes
    for child in ast.iter_child_nodes(node):
        yield from chains(child)


@lru_cache(maxsize=4096)
def syntax_of(filename: str, code: CodeType) -> Syntax:
    """Reads a function's syntax from its file or cell."""
    names = set()
    for part in nested(code):
        names |= {step.argval for step in dis.get_instructions(part) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    nodes = definitions(filename, code)
    if not nodes:  # typed at a prompt or built by exec, so its bytecode counts
        text = repr(bytecode(code))
        return Syntax(text, text, names, names, [(name,) for name in sorted({*names, *code.co_freevars})])

    text = unparsed = "\n".join(map(ast.unparse, nodes))
    imports = ""
    for inner in chain.from_iterable(map(ast.walk, nodes)):
        if isinstance(inner, ast.Import | ast.ImportFrom):
            imports += f"{ast.unparse(inner)}\n"
        elif isinstance(inner, ast.JoinedStr):
            # Early releases of Python 3.12 and 3.13 write f'{row['a']}', and all others f"{row['a']}".
            string = ast.unparse(inner)
            if "'" in string[2:-1] and '"' not in string:
                text = text.replace(string, f'f"{string[2:-1]}"')
    decorators = [part for node in nodes for part in getattr(node, "decorator_list", [])]
    outer_names = names | {name for part in decorators for name, *_ in chains(part)}
    return Syntax(text, unparsed, names, outer_names, sorted(set().union(*map(chains, nodes))), imports)

"""Following a kernel's cells, to know which parameter values each name was made under."""

import ast
import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, ClassVar, Self

import torch
from IPython import get_ipython

from reidkit.errors import ReidkitError
from reidkit.workbench.notebook.document import assigned, literal, statements
from reidkit.workbench.notebook.parameters import Parameters

Origin = set[tuple[str, str]]  # parameters, and the text of the values that they had


def inner_reads(code: CodeType) -> Iterator[str]:
    """The global names in the functions, classes and comprehensions inside `code`."""
    for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
        yield from (step.argval for step in dis.get_instructions(inner) if step.opname == "LOAD_GLOBAL")
        yield from inner_reads(inner)


def filled(statement: ast.stmt) -> Iterator[str]:
    """The names of the containers that it adds to."""
    for node in ast.walk(statement):
        match node:
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                yield name
            case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "update")):
                yield name


@dataclass
class Cell:
    inputs: set[str] = field(default_factory=set)  # what it reads before setting it, through functions too
    makes: set[str] = field(default_factory=set)  # leaving out what it imports
    fills: set[str] = field(default_factory=set)
    sets: set[str] = field(default_factory=set)  # by `name = literal`, or by any `name = ...` in the parameters cell

    @classmethod
    def of(cls, source: str, functions: dict[str, set[str]]) -> Self:
        """`functions` has the globals that each function reads when it is called, and gains this cell's."""
        cell, body = cls(), statements(source)
        is_first = any("scale" in assigned(statement) for statement in body)
        for statement in (line for line in body if not isinstance(line, ast.Import | ast.ImportFrom)):
            code = compile(ast.Module([statement], []), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            for step in dis.get_instructions(code):
                if step.opname == "LOAD_NAME":
                    cell.read({step.argval}, functions)
                elif step.opname in ("STORE_NAME", "STORE_GLOBAL"):
                    cell.makes.add(step.argval)
                    functions.pop(step.argval, None)
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                functions[statement.name] = set(inner_reads(code))
            else:
                cell.read(set(inner_reads(code)), functions)
                cell.fills.update(filled(statement))
            cell.sets.update(assigned(statement) if is_first else literal(statement))
        return cell

    def read(self, names: set[str], functions: dict[str, set[str]]) -> None:
        while further := {inner for name in names for inner in functions.get(name, ())} - names:
            names = names | further
        self.inputs |= names - self.makes


class Session:
    """A notebook's life in one namespace, which outlasts each run of its `setup` cell."""

    followed: ClassVar["Session | None"] = None

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.loaded: list[tuple[str, str]] = []  # each set's label, and the parameters under which it was loaded
        self.origins: dict[str, Origin] = {}
        self.functions: dict[str, set[str]] = {}
        self.cell: Cell | None = None  # the one that is running
        self.asked: set[str] = set()  # the parameters that it has used through `nb`
        self.context: object = None  # `nb`, which follows the parameters and so is never out of date

    @classmethod
    def of(cls, name: str, namespace: dict[str, Any]) -> "Session":
        shell, last = get_ipython(), cls.followed
        if shell is None or shell.user_ns is not namespace:
            return cls(Parameters(name, namespace))
        if last and last.parameters.namespace is namespace and last.parameters.notebook == name:
            return last
        cls.followed = session = cls(Parameters(name, namespace, shell.user_ns_hidden))
        for event in ("pre_run_cell", "post_run_cell"):
            with suppress(ValueError, AttributeError):
                shell.events.unregister(event, getattr(last, event))
            shell.events.register(event, getattr(session, event))
        return session

    def ask(self, name: str) -> Any:
        self.asked.add(name)
        return self.parameters[name]

    def seed_torch(self) -> None:
        """So that a module made in a cell has the same weights after a restart."""
        torch.manual_seed((self.parameters["seeds"] or [self.parameters["seed"]])[0])

    def out_of_date(self) -> str:
        """Why the running cell would not give what the parameters on screen ask for, if it would not."""
        self.parameters.now()
        for name in sorted(self.cell.inputs if self.cell else ()):
            for parameter, then in sorted(self.origins.get(name, ())):
                if then != (now := self.parameters.texts[parameter]):
                    return (
                        f"`{name}` was made when {parameter} was {then}, and it is now {now}. "
                        "Run the cells above again, from the top."
                    )
        return ""

    def _begin(self, source: str) -> Cell:
        try:
            cell = Cell.of(source, self.functions)
        except SyntaxError:  # the kernel reports it
            cell = Cell()
        self.parameters.borrowed |= (cell.makes - cell.sets) & self.parameters.names
        return cell

    def pre_run_cell(self, info: Any) -> None:
        self.cell, self.asked = self._begin(info.raw_cell), set()
        with suppress(ReidkitError):  # bad parameters were reported when they were set, and `nb` refuses them
            if why := self.out_of_date():
                print(why, file=sys.stderr)

    def post_run_cell(self, result: Any) -> None:
        if result is None:  # the cell was interrupted between statements
            return
        parameters, cell = self.parameters, self.cell or self._begin(result.info.raw_cell)
        self.cell = None
        if cell.sets & parameters.names:
            parameters.set_again(cell.sets)
            try:
                if cell.sets & {"seed", "seeds"}:
                    self.seed_torch()
                parameters.now()
            except ReidkitError as error:
                if result.success:
                    print(error, file=sys.stderr)
        origin = {(name, text) for name, text in parameters.texts.items() if name in cell.inputs | self.asked}
        origin.update(*(self.origins.get(name, ()) for name in cell.inputs))
        for name in cell.makes | cell.fills:
            if name in cell.sets & parameters.names or parameters.namespace.get(name) is self.context:
                self.origins.pop(name, None)
            else:
                replaced = result.success and name in cell.makes
                self.origins[name] = origin if replaced else origin | self.origins.get(name, set())

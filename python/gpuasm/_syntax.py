"""Syntax trees of the lines in NVIDIA's listings. No target need be named."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from gpuasm import _native


@dataclass(frozen=True)
class Operand:
    """An operand, or a term of an address. docs/python.md lists the kinds."""

    text: str
    kind: str
    value: int | str | None
    negated: bool
    absolute: bool
    inverted: bool
    modifiers: tuple[str, ...]
    base: Operand | None
    terms: tuple[Operand, ...]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Operand {self.kind} {self.text}>"


@dataclass(frozen=True)
class Operation:
    """A statement less its place and its guard."""

    opcode: str
    modifiers: tuple[str, ...]
    arguments: tuple[Operand, ...]
    predicated: bool


class Statement:
    """One instruction of a listing. ``label`` is any name for it, such as its address."""

    def __init__(self, label: str | None, text: str) -> None:
        trees = json.loads(_native.parse(text, False))
        if len(trees) != 1:
            raise ValueError("the text holds several instructions: use parse_listing")
        self._fill(label, text, trees[0])

    def _fill(self, label: str | None, text: str, tree: dict[str, Any]) -> None:
        self.label = label
        self.text = text
        self.function: str | None = tree["function"]
        self.labels: tuple[str, ...] = tuple(tree["labels"])
        self.address: int | None = tree["address"]
        self.control: str | None = tree["control"]
        self.paired: str | None = tree["paired"]
        guard: tuple[str | None, bool] = tree["guard"] or (None, False)
        self.predReg, self.inverted = guard
        self.predicated = self.predReg is not None
        arguments = tuple(map(_operand, tree["operands"]))
        modifiers = tuple(tree["modifiers"])
        self.instruction = Operation(tree["opcode"], modifiers, arguments, self.predicated)
        self._printed: str = tree["text"]

    def __str__(self) -> str:
        return self._printed

    def __repr__(self) -> str:
        return f"Statement({self.label!r}, {self.text!r})"

    def reads(self, arch: str) -> frozenset[str]:
        """Return the registers and predicates that its guard and operands read on a target."""
        return frozenset(_native.registers(self._printed, arch)[0])

    def writes(self, arch: str) -> frozenset[str]:
        """Return the registers and predicates that its operands write on a target."""
        return frozenset(_native.registers(self._printed, arch)[1])


def parse_listing(text: str) -> list[Statement]:
    """Return the statements of a listing by cuobjdump or nvdisasm, labelled by their addresses."""
    statements = []
    for tree in json.loads(_native.parse(text, True)):
        statement, address = Statement.__new__(Statement), tree["address"]
        statement._fill(None if address is None else f"{address:04x}", tree["text"], tree)
        statements.append(statement)
    return statements


def _operand(tree: dict[str, Any]) -> Operand:
    return Operand(
        **{
            **tree,
            "value": int(tree["value"]) if tree["kind"] == "integer" else tree["value"],
            "modifiers": tuple(tree["modifiers"]),
            "base": tree["base"] and _operand(tree["base"]),
            "terms": tuple(map(_operand, tree["terms"])),
        }
    )

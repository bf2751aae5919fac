"""The parts of a ``Statement``."""

from __future__ import annotations

from dataclasses import dataclass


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

    @property
    def sass_instruction(self) -> str:
        """The opcode with its modifiers: ``LDG.E.64``."""
        return ".".join((self.opcode, *self.modifiers))

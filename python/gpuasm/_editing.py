"""The kernels of a binary, as lists of instructions that can be edited."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import overload

from gpuasm import _native
from gpuasm._commands import Content, File, Names, Report, _binary, _names, _warn
from gpuasm._native import Statement


@dataclass(frozen=True)
class Instruction:
    """One line of source."""

    text: str
    arch: str

    def __str__(self) -> str:
        return self.text

    @cached_property
    def statement(self) -> Statement:
        """Its syntax tree."""
        return _native.statement(self.text, self.arch)

    @property
    def control(self) -> str:
        """The control code without its brackets, or an empty string if it is to be computed."""
        return _native.control(self.text)

    @property
    def mnemonic(self) -> str:
        """``LDG`` for ``LDG.E.64``."""
        return self.statement.instruction.opcode

    @property
    def modifiers(self) -> tuple[str, ...]:
        """``("E", "64")`` for ``LDG.E.64``."""
        return self.statement.instruction.modifiers

    @property
    def reads(self) -> frozenset[str]:
        """The registers and predicates that its guard and operands read."""
        return self.statement.reads(self.arch)

    @property
    def writes(self) -> frozenset[str]:
        """The registers and predicates that its operands write."""
        return self.statement.writes(self.arch)


class Kernel:
    """The instructions of a kernel or device function. Labels keep their places through edits."""

    def __init__(self, binary: _native.Binary, number: int, name: str, arch: str) -> None:
        self._binary, self._number = binary, number
        self.name, self.arch = name, arch

    def __repr__(self) -> str:
        return f"<Kernel {self.name} for {self.arch}, {len(self)} instructions>"

    def __str__(self) -> str:
        return self._binary.source(self._number)

    def __len__(self) -> int:
        return self._binary.length(self._number)

    def __iter__(self) -> Iterator[Instruction]:
        index = 0
        while index < len(self):
            yield self[index]
            index += 1

    @overload
    def __getitem__(self, index: int) -> Instruction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Instruction]: ...
    def __getitem__(self, index: int | slice) -> Instruction | list[Instruction]:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        return Instruction(self._binary.line(self._number, self._place(index)), self.arch)

    def __setitem__(self, index: int, instruction: Instruction | str) -> None:
        self._binary.replace(self._number, self._place(index), str(instruction))

    def __delitem__(self, index: int | slice) -> None:
        places = range(len(self))[index] if isinstance(index, slice) else [self._place(index)]
        for place in sorted(places, reverse=True):
            self._binary.remove(self._number, place)

    def insert(self, index: int, instruction: Instruction | str) -> None:
        """Put an instruction before the one at ``index`` and after its labels, or at the end."""
        place = index if index == len(self) else self._place(index)
        self._binary.insert(self._number, place, str(instruction))

    def mnemonics(self) -> list[str]:
        """Return the mnemonic of each instruction, much sooner than asking each for its own."""
        return self._binary.mnemonics(self._number)

    def swap(self, first: int, second: int) -> None:
        """Exchange two instructions, each with its control code."""
        self._binary.swap(self._number, self._place(first), self._place(second))

    def can_swap(self, index: int) -> bool:
        """Return whether a SASS instruction and the next are known to be independent."""
        return self._binary.can_swap(self._number, self._place(index))

    def clear_control_codes(self) -> None:
        """Take off each control code and ``.reuse``, to be computed whenever the binary is made."""
        self._binary.clear_control_codes(self._number)

    def has_label(self, index: int) -> bool:
        """Return whether anything, such as a label, stands just before an instruction."""
        return self._binary.has_label(self._number, self._place(index))

    def _place(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f"{self.name} has {len(self)} instructions, and none at {index}")
        return index % len(self)


class Module:
    """A binary and the kernels in it, as ``load`` returns them."""

    def __init__(self, binary: _native.Binary) -> None:
        self._binary = binary
        self.kernels = tuple(
            Kernel(binary, number, *names) for number, names in enumerate(binary.kernels())
        )

    def __repr__(self) -> str:
        return f"<Module with {len(self.kernels)} kernels>"

    def __str__(self) -> str:
        return self._binary.source(None)

    def __getitem__(self, name: str) -> Kernel:
        """Return the one kernel with this mangled name."""
        matches = [kernel for kernel in self.kernels if kernel.name == name]
        if len(matches) != 1:
            raise KeyError(f"{len(matches)} kernels are named {name}; see .kernels")
        return matches[0]

    def build(self) -> tuple[bytes, list[Report]]:
        """Return the binary with the edits made so far, and its hazards and other warnings."""
        binary, reports = self._binary.assemble(True)
        return binary, [Report(*fields) for fields in reports]

    def to_bytes(self, *, check: bool = True) -> bytes:
        """Return the binary with the edits made so far. Hazards are issued as ``GpuasmWarning``."""
        binary, reports = self._binary.assemble(check)
        _warn(reports)
        return binary

    def save(self, path: File, *, check: bool = True) -> None:
        """Write the binary with the edits made so far, whole or not at all."""
        binary, place = self.to_bytes(check=check), Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=place.parent) as folder:
            scratch = Path(folder, place.name)
            scratch.write_bytes(binary)
            if place.exists():
                shutil.copymode(place, scratch)
            scratch.replace(place)


def load(data: Content, *, arch: str | None = None, kernel: Names = None) -> Module:
    """Read the kernels of a binary or a library. ``arch`` and ``kernel`` select some."""
    return Module(_native.Binary(_binary(data), arch, _names(kernel)))

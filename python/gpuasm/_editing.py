"""The SASS kernels of a binary, as lists of instructions that can be edited."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import overload

from gpuasm._commands import Content, File, InputError, Names, disassemble, patch
from gpuasm._syntax import Statement

_CONTROL = re.compile(r"\s*\[([^\]]*)\]")
_INSTRUCTION = re.compile(r"^  ((?:\[B|\.inst ).*)\n", re.MULTILINE)
_TARGET_OR_FUNCTION = re.compile(
    r"^\.target (?P<arch>\w+)"
    r"|^\.(?:kernel|function) (?P<name>\"(?:\\.|[^\"\\])*\"|[\w.$]+).*?^\.end$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Instruction:
    """One line of SASS source."""

    text: str
    arch: str

    def __str__(self) -> str:
        return self.text

    @cached_property
    def statement(self) -> Statement:
        """Its syntax tree."""
        return Statement(None, self.text.partition(";")[0] + ";")

    @property
    def control(self) -> str:
        """The control code without its brackets, or an empty string if it is to be computed."""
        code = _CONTROL.match(self.text)
        return code[1] if code else ""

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

    def __init__(self, name: str, arch: str, source: str) -> None:
        self.name = name
        self.arch = arch
        parts = _INSTRUCTION.split(source)
        self._instructions = [Instruction(text, arch) for text in parts[1::2]]
        # The labels and directives before each instruction, and after the last.
        self._gaps = parts[::2]

    def __repr__(self) -> str:
        return f"<Kernel {self.name} for {self.arch}, {len(self)} instructions>"

    def __str__(self) -> str:
        lines = (f"{gap}  {one.text}\n" for gap, one in zip(self._gaps, self._instructions))
        return "".join(lines) + self._gaps[-1]

    def __len__(self) -> int:
        return len(self._instructions)

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self._instructions)

    @overload
    def __getitem__(self, index: int) -> Instruction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Instruction]: ...
    def __getitem__(self, index: int | slice) -> Instruction | list[Instruction]:
        return self._instructions[index]

    def __setitem__(self, index: int, instruction: Instruction | str) -> None:
        self._instructions[range(len(self))[index]] = Instruction(str(instruction), self.arch)

    def __delitem__(self, index: int | slice) -> None:
        places = range(len(self))[index]
        for place in sorted(places, reverse=True) if isinstance(places, range) else [places]:
            del self._instructions[place]
            self._gaps[place : place + 2] = [self._gaps[place] + self._gaps[place + 1]]

    def insert(self, index: int, instruction: Instruction | str) -> None:
        """Put an instruction before the one at ``index``, and after that one's labels."""
        place = range(len(self))[index]
        self._instructions.insert(place, Instruction(str(instruction), self.arch))
        self._gaps.insert(place + 1, "")

    def swap(self, first: int, second: int) -> None:
        """Exchange two instructions, each with its control code."""
        self[first], self[second] = self[second], self[first]

    def has_label(self, index: int) -> bool:
        """Return whether anything, such as a label, stands just before an instruction."""
        return bool(self._gaps[range(len(self))[index]].strip())


class Module:
    """A binary and the SASS kernels in it, as ``load`` returns them."""

    def __init__(self, data: bytes, source: str) -> None:
        self._data = data
        self._parts: list[str | Kernel] = []
        arch, end = "", 0
        for found in _TARGET_OR_FUNCTION.finditer(source):
            if found["arch"]:
                arch = found["arch"]
            else:
                kernel = Kernel(found["name"].strip('"'), arch, found[0])
                self._parts += [source[end : found.start()], kernel]
                end = found.end()
        self._parts.append(source[end:])
        self.kernels = tuple(part for part in self._parts if isinstance(part, Kernel))
        if not self.kernels:
            raise InputError("there is no SASS kernel in the binary")

    def __repr__(self) -> str:
        return f"<Module with {len(self.kernels)} kernels>"

    def __str__(self) -> str:
        return "".join(map(str, self._parts))

    def __getitem__(self, name: str) -> Kernel:
        """Return the one kernel with this mangled name."""
        matches = [kernel for kernel in self.kernels if kernel.name == name]
        if len(matches) != 1:
            raise KeyError(f"{len(matches)} kernels are named {name}; see .kernels")
        return matches[0]

    def to_bytes(self, *, check: bool = True) -> bytes:
        """Return the binary with the edits made so far."""
        return patch(self._data, str(self), check=check)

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
    """Read the SASS kernels of a cubin, fatbin or library. ``arch`` and ``kernel`` select some."""
    binary = Path(data).read_bytes() if isinstance(data, (str, os.PathLike)) else bytes(data)
    return Module(binary, disassemble(binary, arch=arch, kernel=kernel))

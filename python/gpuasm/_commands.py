"""The commands of gpuasm as functions, and their errors."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Union

from gpuasm import _native

if TYPE_CHECKING:
    from gpuasm._native import _Data, _Report

File = Union[str, "os.PathLike[str]"]
Content = Union[bytes, bytearray, memoryview, File]
Names = Union[str, Iterable[str], None]


class Report(NamedTuple):
    """An error or a warning. It prints with the source line and a caret."""

    text: str
    message: str
    code: str | None
    file: str | None
    line: int | None
    column: int | None

    def __str__(self) -> str:
        return self.text


class Error(Exception):
    """Input that gpuasm refuses."""


class InputError(Error):
    """A file that cannot be read, is damaged or foreign, or lacks what was asked for."""


class BuildError(Error):
    """An instruction or a declaration that a builder cannot add."""


class SourceError(Error):
    """Mistakes in source text. ``file``, ``line`` and ``column`` are those of the first."""

    def __init__(self, reports: Sequence[_Report]) -> None:
        super().__init__(reports)
        self.reports = [Report(*fields) for fields in reports]
        first = self.reports[0]
        self.file, self.line, self.column = first.file, first.line, first.column

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.reports))


class GpuasmWarning(UserWarning):
    """Something that may not be as it was meant. Its one argument is a ``Report``."""


def assemble(
    source: Content | list[Content],
    *,
    arch: Names = None,
    raw: bool = False,
    format: Literal["plain", "fatbin", "object"] = "plain",
    include_dirs: Iterable[File] = (),
    symbols: Mapping[str, int] | None = None,
    check: bool = True,
    insert_waits: bool = False,
) -> bytes:
    """Assemble a source into a binary, or a list of sources into a fatbin.

    ``arch`` is the target of a source that names none. ``raw`` gives bare code with no container.
    Hazards are issued as ``GpuasmWarning`` unless ``check`` is false. ``insert_waits`` adds the
    waits and NOPs that AMD code lacks.
    """
    if raw and format != "plain":
        raise ValueError("bare code has no format")
    sources = [_source(one) for one in (source if isinstance(source, list) else [source])]
    options = _options(arch, include_dirs, symbols, check, insert_waits)
    binary, reports = _native.assemble(sources, "raw" if raw else format, options)
    _warn(reports)
    return binary


def disassemble(
    data: Content,
    *,
    arch: str | None = None,
    kernel: Names = None,
    raw: bool = False,
    listing: bool = False,
    json: bool = False,
) -> str:
    """Return source that ``assemble`` turns into the same bytes, or the vendor's ``listing``.

    ``arch`` and ``kernel`` select code. With ``raw`` the data is bare code for ``arch``.
    With ``json`` each line is the syntax tree of one instruction, as from ``gpuasm dis --json``.
    """
    if listing and json:
        raise ValueError("a listing is not JSON")
    text, reports = _native.disassemble(_binary(data), arch, _names(kernel), listing, json, raw)
    _warn(reports)
    return text


def info(data: Content, *, arch: str | None = None, kernel: Names = None) -> dict[str, Any]:
    """Return the targets, kernels and resources of a binary, as ``gpuasm info --json`` does."""
    found: dict[str, Any] = json.loads(_native.info(_binary(data), arch, _names(kernel)))
    return found


def extract(data: Content, *, arch: str | None = None, kernel: Names = None) -> dict[str, bytes]:
    """Return the cubins, code objects and PTX modules in a binary, by file name."""
    return dict(sorted(_native.extract(_binary(data), arch, _names(kernel))))


def patch(
    data: Content,
    source: Content,
    *,
    arch: str | None = None,
    include_dirs: Iterable[File] = (),
    symbols: Mapping[str, int] | None = None,
    check: bool = True,
    insert_waits: bool = False,
) -> bytes:
    """Return the binary with the kernels in ``source`` replaced, and all else as it was."""
    options = _options(arch, include_dirs, symbols, check, insert_waits)
    binary, reports = _native.patch(_binary(data), _source(source), options)
    _warn(reports)
    return binary


def check(data: Content, *, arch: str | None = None, kernel: Names = None) -> list[Report]:
    """Return the hazards and mistakes in a binary or a source. A ``str`` is source text."""
    findings, skipped = _native.check(_source(data), arch, _names(kernel))
    _warn(skipped)
    return [Report(*fields) for fields in findings]


def format_ptx(source: Content) -> str:
    """Return PTX in a regular layout, with its comments."""
    return _native.format_ptx(_source(source))


def _binary(data: Content, name: str = "<data>") -> _Data:
    if isinstance(data, (str, os.PathLike)):
        return Path(data)
    return name, data if isinstance(data, bytes) else memoryview(data).tobytes()


def _source(source: Content) -> _Data:
    return _binary(source.encode() if isinstance(source, str) else source, "<source>")


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _options(
    arch: Names,
    include_dirs: Iterable[File],
    symbols: Mapping[str, int] | None,
    check: bool,
    insert_waits: bool,
) -> dict[str, object]:
    is_one = isinstance(include_dirs, (str, os.PathLike))
    return {
        "archs": _names(arch),
        "include_dirs": [include_dirs] if is_one else list(include_dirs),
        "symbols": list((symbols or {}).items()),
        "check": check,
        "insert_waits": insert_waits,
    }


def _warn(reports: Iterable[_Report], stacklevel: int = 3) -> None:
    for fields in reports:
        warnings.warn(GpuasmWarning(Report(*fields)), stacklevel=stacklevel)

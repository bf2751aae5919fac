"""An assembler and disassembler for GPU machine code.

A binary is given as bytes or as the path of a file. A source is given as text, as bytes or as a
``pathlib.Path``. Other Python threads run while gpuasm works.
"""

from gpuasm._commands import (
    Error,
    GpuasmWarning,
    InputError,
    Report,
    SourceError,
    assemble,
    check,
    disassemble,
    extract,
    format_ptx,
    info,
    patch,
)
from gpuasm._editing import Instruction, Kernel, Module, load
from gpuasm._syntax import Operand, Operation, Statement, parse_listing

__all__ = [
    "Error",
    "GpuasmWarning",
    "InputError",
    "Instruction",
    "Kernel",
    "Module",
    "Operand",
    "Operation",
    "Report",
    "SourceError",
    "Statement",
    "assemble",
    "check",
    "disassemble",
    "extract",
    "format_ptx",
    "info",
    "load",
    "parse_listing",
    "patch",
]

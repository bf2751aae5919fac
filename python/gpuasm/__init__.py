"""An assembler and disassembler for GPU machine code.

A binary is given as bytes or as the path of a file. A source is given as text, as bytes or as a
``pathlib.Path``. Other Python threads run while gpuasm works.
"""

import sys
from typing import TYPE_CHECKING

from gpuasm._commands import (
    BuildError,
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
from gpuasm._native import Statement, parse_listing
from gpuasm._syntax import Operand, Operation

if TYPE_CHECKING:
    from gpuasm import amd, ptx, sass
else:
    from gpuasm._native import amd, ptx, sass

    sys.modules.update({"gpuasm.amd": amd, "gpuasm.ptx": ptx, "gpuasm.sass": sass})

__all__ = [
    "BuildError",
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
    "amd",
    "assemble",
    "check",
    "disassemble",
    "extract",
    "format_ptx",
    "info",
    "load",
    "parse_listing",
    "patch",
    "ptx",
    "sass",
]

"""Time the installed package: ratios.py NVDISASM CUBIN [BINARY or PTX...].

Whole-file calls on each file are set against the same Rust code run as a command, in this process.
A round of the search loop, on the kernel of CUBIN that is nearest to 2,000 instructions, is set
against one run of nvdisasm on a cubin with that kernel alone. All times are CPU time.
"""

from __future__ import annotations

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Callable

import gpuasm
from gpuasm import _native

RUNS = 9


def seconds(work: Callable[[], object]) -> float:
    """Return the CPU time of this process that some work takes."""
    start = time.process_time()
    work()
    return time.process_time() - start


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what a command prints."""
    sys.stdout.flush()
    kept = os.dup(1)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def compare(name: str, call: Callable[[], object], *command: str) -> None:
    """Print the median times of a call and a command, which take turns."""
    rust = partial(_native.main, ["gpuasm", *command])
    with silenced():
        times = [(seconds(call), seconds(rust)) for _ in range(RUNS)]
    ours, theirs = (statistics.median(column) for column in zip(*times))
    print(f"  {name:12} {ours * 1e3:8.2f} ms, in Rust {theirs * 1e3:8.2f} ms: {ours / theirs:.2f}")


def whole_file(path: str, scratch: Path) -> None:
    """Compare the calls that take a whole file. A command writes to a file, a call to memory."""
    print(path)
    compare("check", lambda: gpuasm.check(Path(path)), "check", path)
    compare("info", lambda: gpuasm.info(path), "info", "--json", path)
    if path.endswith(".ptx"):
        compare("format_ptx", lambda: gpuasm.format_ptx(Path(path)), "fmt", path)
        return
    source, out = scratch / "source", str(scratch / "out")
    text = gpuasm.disassemble(path)
    source.write_text(text)
    compare("disassemble", lambda: gpuasm.disassemble(path), "dis", path, "-o", out)
    unchecked = ("asm", "--no-check", str(source), "-o", out)
    compare("assemble", lambda: gpuasm.assemble(text, check=False), *unchecked)
    compare("extract", lambda: gpuasm.extract(path), "extract", path, "-o", f"{out}s")
    kernel = gpuasm.disassemble(path, kernel=gpuasm.load(path).kernels[0].name)
    source.write_text(kernel)
    compare("patch", lambda: gpuasm.patch(path, kernel), "patch", path, str(source), "-o", out)


def search_round(nvdisasm: str, path: str, scratch: Path) -> None:
    """Compare a swap, new control codes, their check and the new cubin with nvdisasm."""
    name = min(gpuasm.load(path).kernels, key=lambda kernel: abs(len(kernel) - 2000)).name
    cubin = scratch / "kernel.cubin"
    cubin.write_bytes(gpuasm.assemble(gpuasm.disassemble(path, kernel=name)))
    module = gpuasm.load(cubin)
    kernel = module[name]
    kernel.clear_control_codes()
    places = [at for at in range(len(kernel)) if kernel.can_swap(at)]

    def one_round(at: int) -> None:
        if kernel.can_swap(at):
            kernel.swap(at, at + 1)
        _, hazards = module.build()
        assert not hazards, hazards[0]

    def one_run() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([nvdisasm, os.fspath(cubin)], stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    ours = statistics.median(seconds(partial(one_round, at)) for at in places[:500])
    theirs = statistics.median(one_run() for _ in range(5))
    print(f"a round on {len(kernel)} instructions for {kernel.arch}: {ours * 1e3:.2f} ms")
    print(f"nvdisasm: {theirs * 1e3:.0f} ms, {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for file in sys.argv[2:]:
            whole_file(file, Path(folder))
        search_round(sys.argv[1], sys.argv[2], Path(folder))

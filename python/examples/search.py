"""Search for a faster order of a kernel's instructions: search.py CUBIN KERNEL OUT [ROUNDS].

Each round swaps two independent neighbours, has the control codes computed and checked, and keeps
the swap unless the kernel got slower. With CuPy and a GPU the kernel is timed; adapt ``launch`` to
its parameters. Without them the stall cycles stand in for the time, which only shows the method.
"""

from __future__ import annotations

import importlib
import random
import re
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable

import gpuasm

Timer = Callable[[bytes], float]


def search(module: gpuasm.Module, name: str, time: Timer, rounds: int, seed: int = 0) -> bytes:
    """Return the fastest cubin that so many rounds find. That may be the one that was loaded."""
    kernel, choose = module[name], random.Random(seed)
    best = module.to_bytes()
    least = time(best)
    kernel.clear_control_codes()
    current = time(module.to_bytes())
    for _ in range(rounds):
        places = (choose.randrange(len(kernel)) for _ in range(10 * len(kernel)))
        at = next(filter(kernel.can_swap, places), None)
        if at is None:
            break
        kernel.swap(at, at + 1)
        cubin, hazards = module.build()
        took = float("inf") if hazards else time(cubin)
        if took > current:
            kernel.swap(at, at + 1)
            continue
        current = took
        if took < least:
            best, least = cubin, took
    return best


def stall_cycles(name: str) -> Timer:
    """Return a timer that adds up the stalls in the kernel's control codes."""

    def count(cubin: bytes) -> float:
        source = gpuasm.disassemble(cubin, kernel=name)
        return sum(map(int, re.findall(r"S(\d\d)\]", source)))

    return count


def launch(cupy: Any) -> tuple[tuple[int], tuple[int], tuple[Any, ...]]:  # noqa: ANN401
    """Return the grid, the block and the arguments; here those of saxpy(n, a, x, y)."""
    count = 1 << 24
    x, y = cupy.ones(count, cupy.float32), cupy.ones(count, cupy.float32)
    return (count // 256,), (256,), (cupy.int32(count), cupy.float32(2), x, y)


def on_gpu(name: str) -> Timer | None:
    """Return a timer that runs the kernel, if there are CuPy and a GPU."""
    try:
        cupy, profiler = map(importlib.import_module, ("cupy", "cupyx.profiler"))
        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return None
    arguments = launch(cupy)

    def run(cubin: bytes) -> float:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "candidate.cubin")
            path.write_bytes(cubin)
            kernel = cupy.RawModule(path=str(path)).get_function(name)
            return float(profiler.benchmark(kernel, arguments, n_repeat=20).gpu_times.min())

    return run


def main(path: str, name: str, out: str, rounds: str = "1000") -> None:
    """Write the best cubin to ``out``."""
    on_hardware = on_gpu(name)
    time, unit = (on_hardware, "seconds") if on_hardware else (stall_cycles(name), "stall cycles")
    best = search(gpuasm.load(path, kernel=name), name, time, int(rounds))
    Path(out).write_bytes(best)
    print(f"{unit}: {time(Path(path).read_bytes()):g} before, {time(best):g} after")


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    main(*sys.argv[1:])

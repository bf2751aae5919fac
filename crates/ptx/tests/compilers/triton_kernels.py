"""Write the PTX that Triton makes of a few kernels into the working directory. Needs no GPU."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, n: tl.int32, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    row = tl.load(x + at, mask=at < n, other=-float("inf"), eviction_policy="evict_last")
    powers = tl.exp(row.to(tl.float32) - tl.max(row, 0))
    tl.store(y + at, powers / tl.sum(powers, 0), mask=at < n, cache_modifier=".cs")


@triton.jit
def mixed(x: tl.tensor, y: tl.tensor, n: tl.int32, BLOCK: tl.constexpr) -> None:
    at = tl.arange(0, BLOCK)
    row = tl.load(x + at).to(tl.float32)
    tl.device_print("row", row)
    tl.device_assert(n > 0, "n is positive")
    row = tl.cumsum(row, 0) + tl.rand(n, at) + tl.sqrt(row) + tl.sin(row) + tl.erf(row)
    row = tl.sort(row) + tl.log(row.to(tl.float64)).to(tl.float32)
    tl.atomic_add(y + at, row.to(y.dtype.element_ty))
    words = y.to(tl.pointer_type(tl.int32))
    tl.atomic_max(words + at, tl.histogram(at, BLOCK))
    tl.atomic_cas(words, 0, 1)
    tl.atomic_xchg(words, n // 3 + tl.argmax(row, 0))
    tl.store(x + at, row.to(tl.float8e5).to(x.dtype.element_ty))


@triton.jit
def product(x: tl.tensor, y: tl.tensor, n: tl.int32, BLOCK: tl.constexpr) -> None:
    tile = tl.arange(0, BLOCK)[:, None] * n + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, n, BLOCK):
        total = tl.dot(tl.load(x + tile + k), tl.trans(tl.load(y + tile + k)), total)
    tl.store(y + tile, total.to(y.dtype.element_ty))


@triton.jit
def bulk(x: tl.tensor, y: tl.tensor, n: tl.int32, BLOCK: tl.constexpr) -> None:
    left = tl.make_tensor_descriptor(x, [n, n], [n, 1], [BLOCK, BLOCK])
    right = tl.make_tensor_descriptor(y, [n, n], [n, 1], [BLOCK, BLOCK])
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in tl.range(0, n, BLOCK):
        total = tl.dot(left.load([0, k]), right.load([0, k]).T, total)
    right.store([0, 0], total.to(y.dtype.element_ty))
    left.atomic_add([0, 0], total.to(y.dtype.element_ty))


BUILDS = {
    softmax: [("bf16", 80), ("fp16", 120)],
    mixed: [("fp16", 80), ("bf16", 90)],
    product: [("fp16", 75), ("fp32", 80), ("fp8e4nv", 89), ("bf16", 90), ("fp8e4nv", 100)],
    bulk: [("fp16", 90), ("bf16", 100), ("fp16", 120)],
}

for kernel, builds in BUILDS.items():
    for element, sm in builds:
        types = {"x": f"*{element}", "y": f"*{element}", "n": "i32", "BLOCK": "constexpr"}
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
        source = ASTSource(kernel, types, {"BLOCK": 64 if sm > 80 else 32}, aligned)
        compiled = triton.compile(source, GPUTarget("cuda", sm, 32), {"debug": kernel is mixed})
        Path(f"{kernel.__name__}-{element}.sm_{sm}.ptx").write_text(compiled.asm["ptx"])

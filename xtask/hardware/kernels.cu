// Kernels that depend on every kind of code address. src/expected.rs says what each computes.
#include <cstdio>

// Every result is XORed with this constant, which the editing test replaces.
#define MARK 0x5eed1234u
#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out)

KERNEL(switches) {
  unsigned x = in[threadIdx.x];
  for (unsigned round = 0; round < 4 + threadIdx.x % 3; round++) {
    // The compiler turns a small C switch into comparisons; this is always a jump table.
    asm volatile(
        "{ table: .branchtargets A, B, C, D;\n"
        "  brx.idx %1, table;\n"
        "A: add.u32 %0, %0, 12345; bra DONE;\n"
        "B: mul.lo.u32 %0, %0, 77; bra DONE;\n"
        "C: brev.b32 %0, %0; bra DONE;\n"
        "D: not.b32 %0, %0;\n"
        "DONE: }"
        : "+r"(x)
        : "r"(x >> 7 & 3));
    switch (x % 9) {
      case 0: x += in[1]; break;
      case 1: x *= in[2] | 1; break;
      case 2: x ^= in[3] >> 3; break;
      case 3: x -= in[4] * 5; break;
      case 4: x += __popc(in[5]); break;
      case 5: x = x << 3 | in[6] >> 29; break;
      case 6: x ^= in[x % 32]; break;
      case 7: x = ~x + in[8]; break;
    }
  }
  out[threadIdx.x] = x ^ MARK;
}

__device__ __noinline__ unsigned square(unsigned x) { return x * x + 1; }
__device__ __noinline__ unsigned twice(unsigned x) { return square(x) - square(x >> 1); }
__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ unsigned (*operations[])(unsigned) = {square, twice};

KERNEL(calls) {
  unsigned x = in[threadIdx.x];
  out[threadIdx.x] = (twice(x) + square(x + 7)) ^ MARK;
}

KERNEL(pointers) {
  unsigned x = in[threadIdx.x];
  out[threadIdx.x] = (operations[x >> 9 & 1](x) + fibonacci(x % 9)) ^ MARK;
}

// Tiny and huge operands take the slow paths, which are subroutines.
KERNEL(division) {
  unsigned x = in[threadIdx.x], y = in[threadIdx.x ^ 1] | 1;
  float a = __uint_as_float(x % 0x7f000000 >> (threadIdx.x & 8)), b = __uint_as_float(y % 0x7f000000 | 1);
  double quotient = double(x) * 1e-300 / (double(y) * 1e10);
  unsigned long long wide = ((unsigned long long)x << 32 | y) / ((unsigned long long)y << 3);
  out[threadIdx.x] = (__float_as_uint(a / b) + __float_as_uint(sqrtf(a)) + __double2loint(quotient) + unsigned(wide)) ^ MARK;
}

KERNEL(barriers) {
  __shared__ unsigned tile[128];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  unsigned x = tile[127 - threadIdx.x];
  x += __shfl_xor_sync(~0u, x * 3, 5);
  if (threadIdx.x % 5 == 0) {
    out[threadIdx.x] = MARK;
    return;
  }
  out[threadIdx.x] = x ^ MARK;
}

KERNEL(printing) {
  unsigned x = in[threadIdx.x];
  if (threadIdx.x == 3) printf("thread %u has %u\n", threadIdx.x, x);
  out[threadIdx.x] = (x + 1) ^ MARK;
}

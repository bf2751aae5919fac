// One small kernel with a return address, a jump table, a call to the driver and a barrier.
#include <cstdio>

__device__ __noinline__ int triple(int x) { return 3 * x + 1; }

__global__ void addresses(int *data, int selector) {
  __shared__ int tile[64];
  int x = data[threadIdx.x];
  if (x < 0) return;
  asm volatile(
      "{ table: .branchtargets A, B, C;\n"
      "  brx.idx %1, table;\n"
      "A: add.s32 %0, %0, 5; bra DONE;\n"
      "B: shl.b32 %0, %0, 2; bra DONE;\n"
      "C: xor.b32 %0, %0, 9;\n"
      "DONE: }"
      : "+r"(x)
      : "r"(selector));
  tile[threadIdx.x] = triple(x);
  __syncthreads();
  if (x == 7) printf("%d\n", x);
  data[threadIdx.x] = __shfl_xor_sync(~0u, tile[63 - threadIdx.x], 1);
}

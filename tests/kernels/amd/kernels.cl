// Kernels that between them have calls, a function pointer, constant and writable data, LDS,
// scratch, loops, atomics and 16-bit and 64-bit arithmetic.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

constant float weights[8] = {0.5f, 1.5f, 2.25f, 3.0f, 0.1f, 9.0f, -4.0f, 7.5f};
global int counter = 3;
global int *global pointer = &counter;

static uint lane(void) { return __builtin_amdgcn_workitem_id_x(); }

__attribute__((noinline)) static float blend(float x, uint i) { return x * weights[i & 7] + 1.0f / x; }

__attribute__((noinline)) double halve(double x) { return x / 3.0 + 0.5; }

kernel void saxpy(global float *y, global const float *x, float a) { y[lane()] += a * x[lane()]; }

// Clang cannot compile calls for gfx6.
#ifndef __GFX6__
kernel void calls(global float *data, global double *wide, uint count) {
  for (uint i = lane(); i < count; i += 64) {
    data[i] = blend(data[i], i);
    wide[i] = halve(wide[i]);
  }
  __sync_fetch_and_add(pointer, 1);
}
#endif

kernel void reduce(global half2 *data, global ulong *sums, local half2 *shared, uint pick) {
  ulong history[40];
  shared[lane()] = data[lane()];
  for (uint step = 128, n = 0; step > 0; step >>= 1, n++) {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();
    if (lane() < step) shared[lane()] += shared[lane() + step] * (half)0.75f;
    history[(n * pick) % 40] = sums[n] / (pick | 1);
  }
  data[lane()] = shared[0];
  sums[lane()] = history[pick % 40];
}

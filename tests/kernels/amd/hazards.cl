// Kernels whose code needs many kinds of wait: matrix instructions, DPP, lane accesses, division,
// transcendentals, loads into LDS, barriers, and atomics that acquire and release.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

typedef float float32 __attribute__((ext_vector_type(32)));
typedef int int32 __attribute__((ext_vector_type(32)));

static uint lane(void) { return __builtin_amdgcn_workitem_id_x(); }

static void barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// A product of tiles that pass through LDS. STEP adds `x` times `y` to `sum`.
#define TILES(name, Sum, Input, STEP)                                                  \
  kernel void name(global Sum *out, global const Input *a, global const Input *b,       \
                   local Input *left, local Input *right, uint count) {                \
    Sum sum = out[lane()];                                                             \
    for (uint tile = 0; tile < count; tile++) {                                        \
      left[lane()] = a[256 * tile + lane()];                                           \
      right[lane()] = b[256 * tile + lane()];                                          \
      barrier();                                                                       \
      for (uint k = 0; k < 4; k++) {                                                   \
        Input x = left[(lane() + 64 * k) & 255], y = right[lane() ^ k];                \
        sum = STEP;                                                                    \
      }                                                                                \
      barrier();                                                                       \
      if (tile & 1) sum += sum;                                                        \
    }                                                                                  \
    Input x = a[lane()], y = x + x;                                                    \
    out[lane() + 256] = STEP;                                                          \
    sum *= sum;                                                                        \
    out[lane()] = STEP * sum;                                                          \
  }
#define MFMA(shape, Sum, Input) TILES(shape, Sum, Input, __builtin_amdgcn_mfma_##shape(x, y, sum, 0, 0, 0))

TILES(plain, float4, float4, x * y + sum)
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
MFMA(f32_4x4x1f32, float4, float)
MFMA(f32_16x16x4f32, float4, float)
MFMA(f32_32x32x2f32, float16, float)
MFMA(f32_32x32x1f32, float32, float)
MFMA(f32_4x4x4f16, float4, half4)
MFMA(f32_16x16x4f16, float16, half4)
MFMA(f32_16x16x16f16, float4, half4)
MFMA(f32_32x32x8f16, float16, half4)
MFMA(i32_32x32x4i8, int32, int)
TILES(dots, float, half2, __builtin_amdgcn_fdot2(x, y, sum, false))
#endif
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
MFMA(f64_4x4x4f64, double, double)
MFMA(f64_16x16x4f64, double4, double)
#endif
#if defined(__gfx950__)
MFMA(f32_16x16x32_f16, float4, half8)
MFMA(f32_32x32x16_f16, float16, half8)
#endif
#if defined(__GFX11__)
TILES(wmma, float8, half16, __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, sum))
#elif defined(__gfx1200__) || defined(__gfx1201__)
TILES(wmma, float8, half8, __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, sum))
#elif defined(__gfx1250__)
TILES(wmma, float8, half16, __builtin_amdgcn_wmma_f32_16x16x32_f16(0, x, 0, y, 0, sum, false, false))
#endif

kernel void lanes(global int *data, global const int *global *rows) {
  int x = data[lane()];
  x += __builtin_amdgcn_update_dpp(0, x, 0x111, 0xf, 0xf, false);
  x *= __builtin_amdgcn_update_dpp(1, x, 0x112, 0xf, 0xe, false);
  x ^= __builtin_amdgcn_mov_dpp(x, 0xb1, 0xf, 0xf, true);
  x += __builtin_amdgcn_ds_bpermute(4 * x, x);
  int pick = __builtin_amdgcn_readfirstlane(x);
  data[lane()] = __builtin_amdgcn_readlane(x * x, pick) + rows[pick][lane()];
}

kernel void divide(global float4 *data, global double *wide, global half2 *narrow) {
  float4 x = data[lane()];
  data[lane()] = x / x.yzwx + __builtin_amdgcn_sinf(__builtin_amdgcn_exp2f(x.x));
  wide[lane()] = __builtin_sqrt(wide[lane()]) / x.y;
  narrow[lane()] /= narrow[lane() + 64];
}

kernel void publish(global int *data, global int *flag, global int *total, local int *partial) {
  partial[lane()] = data[lane()];
  data[lane() + 64] = lane();
  barrier();
  if (__atomic_fetch_add(total, partial[lane() ^ 1], __ATOMIC_ACQ_REL) > 0) data[lane()] = data[lane() + 128];
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) {
  }
  data[lane() + 256] = data[lane() + 192];
  __atomic_exchange_n(flag + 1, 1, __ATOMIC_RELEASE);
}

__attribute__((noinline)) static int either(int *pointer, uint i) { return pointer[i] + pointer[i + 1]++; }

kernel void anywhere(global int *data, local int *shared, uint pick) {
  shared[lane()] = data[lane()];
  barrier();
  int *pointer = pick ? (int *)shared : (int *)data;
  data[lane()] = either(pointer, lane()) * pointer[lane() + 2];
}

#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
kernel void direct(global int *data, local int *shared, uint count) {
  int sum = 0;
  for (uint tile = 0; tile < count; tile++) {
    __builtin_amdgcn_global_load_lds(data + 256 * tile + lane(), shared, 4, 0, 0);
    barrier();
    sum += shared[lane() ^ 7];
    barrier();
  }
  data[lane()] = sum;
}
#endif

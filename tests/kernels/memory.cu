// Atomics, cache hints, fences, barriers and warp-wide instructions.
#define ASM asm volatile

template <class T> __device__ void atomics(T *p, T v) {
  p[1] = atomicAdd(p, v) + atomicExch(p + 2, v) + atomicMin(p + 3, v) + atomicMax(p + 4, v) + atomicAnd(p + 5, v) +
         atomicOr(p + 6, v) + atomicXor(p + 7, v) + atomicCAS(p + 8, v, v + 1) + atomicAdd_system(p + 9, v) +
         atomicAdd_block(p + 10, v);
  atomicAdd(p + 11, v), atomicMin(p + 12, v), atomicOr(p + 13, v);
}

extern "C" __global__ void atomic(unsigned *u, unsigned long long *l, float *f, double *d, int **generic) {
  __shared__ unsigned long long shared[128];
  int i = threadIdx.x;
  atomics(u + i, u[0]), atomics(l + i, l[0]), atomics(generic[0] + i, i);
  atomics((int *)shared + i, i), atomics(shared + i, l[1]);
  u[i] = atomicInc(u + i, 9) + atomicDec(u + i + 1, 9) + atomicInc((unsigned *)shared, 7);
  f[i] = atomicAdd(f + i, f[0]) + atomicAdd((float *)shared + i, f[1]) + atomicAdd(d + i, d[0]);
  atomicAdd(f + 2 * i, 1.f), atomicAdd(d + 2 * i, 1.);
  ASM("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(u + i), "r"(i));
  ASM("atom.global.add.noftz.f16x2 %0, [%1], %2;" : "=r"(u[3]) : "l"(u + i), "r"(i));
#if __CUDA_ARCH__ >= 900
  ASM("red.global.add.noftz.bf16x2 [%0], %1;" ::"l"(u + i), "r"(i));
  ASM("red.global.v4.f32.add [%0], {%1,%1,%1,%1};" ::"l"(f + i), "f"(f[1]));
  ASM("{.reg .b128 a; mov.b128 a, {%0,%0}; atom.global.exch.b128 a, [%1], a; mov.b128 {%0,_}, a;}" : "+l"(l[2]) : "l"(l + i));
#endif
}

#define LOAD(how) ASM("ld." how ".u32 %0, [%1];" : "=r"(x) : "l"(p + sum)); sum += x
#define STORE(how) ASM("st." how ".u32 [%0], %1;" ::"l"(p + ++sum), "r"(x))

extern "C" __global__ void hints(unsigned *p, uint4 *q, signed char *c, short *s) {
  unsigned x, sum = threadIdx.x;
  LOAD("global.ca"); LOAD("global.cg"); LOAD("global.cs"); LOAD("global.lu"); LOAD("global.cv"); LOAD("global.nc");
  LOAD("acquire.gpu"); LOAD("relaxed.sys"); LOAD("relaxed.cta"); LOAD("volatile"); LOAD("mmio.relaxed.sys.global");
  LOAD("global.L1::evict_last"); LOAD("global.L1::no_allocate"); LOAD("global.L1::evict_first");
  STORE("global.cg"); STORE("global.cs"); STORE("global.wt"); STORE("release.gpu"); STORE("relaxed.sys");
  ASM("ld.global.L1::evict_last.v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(q->x), "=r"(q->y), "=r"(q->z), "=r"(q->w) : "l"(q + sum));
  ASM("prefetch.global.L2 [%0]; prefetch.global.L1 [%0+128];" ::"l"(p + sum));
  __threadfence(), __threadfence_block(), __threadfence_system(), __nanosleep(sum), __nanosleep(100);
  s[sum] = c[sum] + s[x] + __isGlobal(*(void **)q) + __isShared(*(void **)p) + __isLocal(*(void **)s);
#if __CUDA_ARCH__ >= 800
  __shared__ uint4 tile[64];
  unsigned shared = __cvta_generic_to_shared(tile + threadIdx.x);
  LOAD("global.L2::128B"); LOAD("global.L2::256B");
  ASM("{.reg .b64 c; createpolicy.fractional.L2::evict_last.b64 c, 0.5; st.global.L2::cache_hint.u32 [%0], %1, c;}" ::"l"(p), "r"(x));
  ASM("discard.global.L2 [%0], 128; applypriority.global.L2::evict_normal [%0+128], 128;" ::"l"(p + sum));
  ASM("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group; cp.async.ca.shared.global [%0+16], [%1], 8, %2;"
      "cp.async.commit_group; cp.async.wait_group 1; cp.async.mbarrier.arrive.shared.b64 [%0]; cp.async.wait_all;" ::"r"(shared), "l"(q), "r"(x));
  ASM("{.reg .b64 s; .reg .pred p; mbarrier.init.shared.b64 [%1], 32; mbarrier.arrive.shared.b64 s, [%1];"
      "mbarrier.test_wait.shared.b64 p, [%1], s; mbarrier.arrive_drop.shared.b64 _, [%1]; mbarrier.inval.shared.b64 [%1];"
      "selp.u32 %0, 1, 0, p;}" : "=r"(p[sum]) : "r"(shared));
#endif
}

extern "C" __global__ void warps(unsigned *p, unsigned mask) {
  unsigned x = p[threadIdx.x];
  int all;
  x += __shfl_sync(~0u, x, 3) + __shfl_up_sync(mask, x, p[1]) + __shfl_down_sync(~0u, x, 2, 8) + __shfl_xor_sync(~0u, x, 1);
  x += __ballot_sync(mask, x) + __any_sync(~0u, x > 3) + __all_sync(~0u, x > 4) + __uni_sync(~0u, x > 5) + __activemask();
  x += __match_any_sync(mask, x) + __match_all_sync(~0u, (long long)x * x, &all) + all;
  x += __syncthreads_count(x) + __syncthreads_and(x > 2) + __syncthreads_or(x > 7) + clock() + (clock64() >> 20);
  if (x & 1) __syncwarp(p[2]), x += __shfl_sync(p[3], x, 0);
  ASM("bar.arrive 1, 64; bar.sync 2, 64; bar.sync %0, %1; barrier.sync 3; pmevent 1;" ::"r"(mask), "r"(x));
  ASM("{.reg .b32 a; mov.u32 a, %%smid; add.u32 %0, %0, a; mov.u32 a, %%lanemask_lt; add.u32 %0, %0, a;"
      "mov.u32 a, %%globaltimer_lo; add.u32 %0, %0, a; mov.u32 a, %%warpid; add.u32 %0, %0, a;}" : "+r"(x));
#if __CUDA_ARCH__ >= 800
  x += __reduce_add_sync(~0u, x) + __reduce_min_sync(mask, (int)x) + __reduce_xor_sync(~0u, x);
#endif
  if (x == 99) __brkpt();
  p[threadIdx.x] = x;
}

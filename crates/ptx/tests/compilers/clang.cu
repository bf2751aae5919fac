// What clang writes differently from nvcc, in one kernel that needs none of CUDA's headers.
#define KERNEL __attribute__((global))
#define DEVICE __attribute__((device))

extern "C" DEVICE int vprintf(const char *, void *);
struct Record { char c; double d; short s[3]; };
struct Base { DEVICE virtual int f(int x) { return x * 3; } };
struct Derived : Base { DEVICE int f(int x) override { return x + 7; } };

__attribute__((constant)) float table[4] = {1.5f, -0.0f, __builtin_inff(), 1e-40f};
DEVICE int numbers[3] = {1, 2};
DEVICE int *second = &numbers[1];
DEVICE const char *greeting = "héllo";
DEVICE __int128 wide = -5;
DEVICE Record record = {1, 2, {3}};
extern __attribute__((shared)) float dynamic[];

DEVICE int next(int x) { return x + 1; }
DEVICE int square(int x) { return x * x; }
DEVICE int (*functions[2])(int) = {next, square};

__attribute__((noinline)) DEVICE Record recurse(Record r, int n) {
  r.d += n;
  return n > 1 ? recurse(r, n - 1) : r;
}

DEVICE int variadic(int n, ...) {
  __builtin_va_list list;
  __builtin_va_start(list, n);
  int first = __builtin_va_arg(list, int);
  __builtin_va_end(list);
  return first;
}

KERNEL void __attribute__((launch_bounds(128, 2)))
mixed(Record r, float *p, _Float16 *h, __bf16 *b, __int128 *q, Base *v, int n, bool flag, unsigned char *c) {
  __attribute__((shared)) double shared[64];
  int t = __nvvm_read_ptx_sreg_tid_x(), local[20];
  for (int i = 0; i < 20; i++) local[i] = i * n;
  shared[t] = recurse(r, n).d;
  __syncthreads();
  switch (n) {
    case 0: p[0] = 1; break;
    case 1: p[1] = table[t]; break;
    case 2: p[2] = dynamic[t]; break;
    case 3: p[5] = shared[n]; break;
    case 4: p[9] = local[t]; break;
    case 5: __builtin_trap();
    case 6: p[7] = *second;
  }
  h[t] = h[0] * h[1] + (_Float16)2;
  b[t] = b[0] * b[1] / (__bf16)p[0];
  q[t] = q[0] * q[1] / q[2] + wide;
  p[t] = __builtin_sqrtf(p[1]) / p[2] + __builtin_fminf(p[3], p[4]) + record.s[t];
  p[t] += v->f(n) + functions[flag](n) + variadic(1, n) + __builtin_popcountll(n) + __builtin_clz(n);
  v[1] = Derived();
  c[t] = c[1] / c[2] + __builtin_bswap32(n) + __builtin_rotateleft64(n, t);
  __atomic_fetch_add(c, 1, __ATOMIC_SEQ_CST);
  __atomic_fetch_add(p, 1.f, __ATOMIC_ACQUIRE);
  __atomic_fetch_nand((long *)q, 1, __ATOMIC_RELAXED);
  __atomic_store_n((int *)p, __atomic_load_n((int *)q, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  int *values = (int *)__builtin_alloca(n);
  values[t] = 1;
  vprintf(greeting, values);
  p[8] = __nvvm_shfl_sync_down_f32(-1, p[0], 1, 31);
  __builtin_memcpy(p, q, n);
}

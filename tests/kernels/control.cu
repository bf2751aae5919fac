// Everything that makes the compiler store a code address: calls, switches, division, printf.
#include <cassert>
#include <cstdio>

__device__ int counter;
__device__ float weights[4] = {1.f, 2.f, 3.f, 4.f};
__device__ float *weights_end = weights + 4;
__constant__ int primes[6] = {2, 3, 5, 7, 11, 13};
__managed__ int managed;

__device__ __noinline__ int square(int x) { return x * x + counter; }
__device__ __noinline__ int twice(int x) { return square(x) + square(x + 1); }
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ int (*operations[])(int) = {square, twice, fibonacci};

struct Shape {
  __device__ virtual int sides() const { return 0; }
};
struct Triangle : Shape {
  __device__ int sides() const override { return 3; }
};

extern "C" __global__ void calls(int *data) { data[threadIdx.x] = twice(data[threadIdx.x]) + primes[data[0]]; }
extern "C" __global__ void recursion(int *data) { data[threadIdx.x] = fibonacci(data[threadIdx.x]); }
extern "C" __global__ void pointers(int *data, int which) { data[threadIdx.x] = operations[which](data[threadIdx.x]); }

extern "C" __global__ void virtuals(int *data, Shape **shapes) {
  if (!shapes[0]) shapes[0] = new Triangle;
  data[threadIdx.x] = shapes[threadIdx.x]->sides();
}

extern "C" __global__ void division(float *f, double *d, long long *l) {
  int i = threadIdx.x;
  f[i] = sqrtf(f[i]) / f[i + 32] + weights_end[-1];
  d[i] = sqrt(d[i]) / d[i + 32];
  l[i] = l[i] / l[i + 32] + l[i] % l[i + 64];
}

#define CASE(n, statement) \
  case n:                  \
    statement;             \
    break;

__device__ __forceinline__ void dispatch(int selector, volatile int *out) {
  switch (selector) {
    CASE(0, out[1] = 4) CASE(1, out[2] += 7) CASE(2, out[3] = out[9] * 3) CASE(3, out[4] ^= 5)
    CASE(4, out[5] = out[1] >> 2) CASE(5, out[6] -= out[2]) CASE(6, out[7] |= 64) CASE(7, out[8] *= out[3])
    CASE(8, out[9] = ~out[4]) CASE(9, out[10] &= 3) CASE(10, out[11] <<= 1) CASE(11, out[12] = -out[5])
    default: out[0] = 0;
  }
}

extern "C" __global__ void switches(int *data, int uniform) {
  for (int i = 0; i < data[100]; i++) dispatch(data[threadIdx.x + i], data + 128);
  dispatch(uniform, data + 256);
}

extern "C" __global__ void printing(int *data) {
  printf("thread %d has %f\n", threadIdx.x, weights[data[threadIdx.x] & 3]);
  assert(data[0] != 13);
  void *block = malloc(data[1]);
  if (!block) __trap();
  printf("%p %d\n", block, managed);
  free(block);
}

struct alignas(16) Pair {
  double first;
  char second;
};

template <int N> __global__ void __launch_bounds__(128, 2) locals(int *data, Pair pair, char c, short s) {
  extern __shared__ int dynamic[];
  __shared__ int fixed[N];
  int stack[N];
  for (int i = 0; i < N; i++) stack[i] = data[i] + c;
  fixed[threadIdx.x] = dynamic[threadIdx.x] = stack[data[N] % N] + s;
  __syncthreads();
  data[threadIdx.x] = fixed[data[0]] + dynamic[data[1]] + pair.first + pair.second;
}
template __global__ void locals<16>(int *, Pair, char, short);

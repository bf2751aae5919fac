// Kernels that keep a whole GPU busy, to compare computed control codes with ptxas's.
// Each runs in blocks of 256 threads, reads 2^20 words and writes one word for each thread.
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name(const unsigned *in, unsigned *out)
#define THREAD (blockIdx.x * 256 + threadIdx.x)
#define WORD(index) in[(index) & 0xfffff]

__device__ float fraction(unsigned bits) { return __uint_as_float(bits >> 9 | 0x3f800000) - 1.5f; }

KERNEL(sgemm) {
    __shared__ float a[8][128], b[8][128];
    float sums[8][8] = {};
    unsigned t = threadIdx.x;
    for (unsigned step = 0; step < 32; step++) {
        for (unsigned i = t; i < 1024; i += 256) {
            a[i / 128][i % 128] = fraction(WORD(blockIdx.x * 77 + step * 1024 + i));
            b[i / 128][i % 128] = fraction(WORD(blockIdx.x * 991 + step * 2048 + i));
        }
        __syncthreads();
        for (int k = 0; k < 8; k++)
            for (int i = 0; i < 64; i++) sums[i / 8][i % 8] += a[k][t / 16 * 8 + i / 8] * b[k][t % 16 * 8 + i % 8];
        __syncthreads();
    }
    unsigned result = 0;
    for (int i = 0; i < 64; i++) result = result * 31 + __float_as_uint(sums[i / 8][i % 8]);
    out[THREAD] = result;
}

KERNEL(gather) {
    unsigned x = THREAD, sum = 0;
    for (int i = 0; i < 16; i++) {
        x = WORD(x) + i;
        sum += WORD(THREAD + i * 4096) * x + __shfl_xor_sync(~0u, x, i);
    }
    out[THREAD] = sum;
}

KERNEL(functions) {
    float x = fraction(WORD(THREAD));
    double y = x;
    for (int i = 0; i < 8; i++) {
        x = sinf(x * 1e3f * (i + 1)) + logf(fabsf(x) + 1) / (expf(x) + 2);
        y = sqrt(fabs(y) + x * x) / (cos(y) + 3) + (WORD(THREAD + i) % (i + THREAD + 1) & 3);
    }
    out[THREAD] = __float_as_uint(x) ^ __double2loint(y);
}

KERNEL(halves) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half tiles[16][256];
    for (int i = 0; i < 16; i++) tiles[i][threadIdx.x] = __hfma(__float2half(fraction(WORD(THREAD + i * 999))), half(0.5f), half(0.125f));
    __syncthreads();
    fragment<accumulator, 16, 16, 16, float> sums[2];
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    for (auto &sum : sums) fill_fragment(sum, 0);
    for (int i = 0; i < 64; i++) {
        load_matrix_sync(a, tiles[(i + threadIdx.x / 32) % 16], 16);
        load_matrix_sync(b, tiles[i * 7 % 16], 16);
        mma_sync(sums[i % 2], a, b, sums[i % 2]);
    }
    unsigned result = 0;
    for (int i = 0; i < 8; i++) result = result * 31 + __float_as_uint(sums[0].x[i] - sums[1].x[i]);
    out[THREAD] = result;
}

// Every family of tensor-core instruction that the target has.
#define D2 "{%0,%1}"
#define D4 "{%0,%1,%2,%3}"
#define D8 "{%0,%1,%2,%3,%4,%5,%6,%7}"
#define A1 "{%8}"
#define A2 "{%8,%9}"
#define A4 "{%8,%9,%10,%11}"
#define RUN(text)                                                                                                   \
  asm volatile("{" text "}"                                                                                         \
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7])     \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(descriptor), "r"(shared)                               \
               : "memory");
#define MMA(how, D, A, B) RUN("mma.sync.aligned." how " " D "," A "," B "," D ";")
#define SPARSE(how, D, A, B) RUN("mma.sp::ordered_metadata.sync.aligned." how " " D "," A "," B "," D ", %13, 0;")
#define WGMMA(how, D, A, rest) \
  RUN("wgmma.fence.sync.aligned; wgmma.mma_async" how " " D "," A ", %12," rest "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;")
#define KERNEL(name, body)                                                           \
  extern "C" __global__ void name(unsigned *p, uint4 *q, long long descriptor) {     \
    __shared__ uint4 tile[128];                                                      \
    unsigned d[8], shared = __cvta_generic_to_shared(tile);                          \
    uint4 a = tile[threadIdx.x] = q[threadIdx.x];                                    \
    for (int i = 0; i < 8; i++) d[i] = p[8 * threadIdx.x + i];                       \
    body;                                                                            \
    for (int i = 0; i < 8; i++) p[8 * threadIdx.x + i] = d[i];                       \
  }

KERNEL(volta, MMA("m8n8k4.row.col.f32.f16.f16.f32", D8, A2, A2) MMA("m8n8k4.col.row.f16.f16.f16.f16", D4, A2, A2))

#if __CUDA_ARCH__ >= 750
KERNEL(turing, MMA("m16n8k8.row.col.f32.f16.f16.f32", D4, A2, A1) MMA("m16n8k8.row.col.f16.f16.f16.f16", D2, A2, A1)
       MMA("m8n8k16.row.col.satfinite.s32.s8.u8.s32", D2, A1, A1) MMA("m8n8k32.row.col.s32.s4.u4.s32", D2, A1, A1)
       MMA("m8n8k128.row.col.s32.b1.b1.s32.xor.popc", D2, A1, A1)
       RUN("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%4,%5,%6,%7}, [%8]; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%3}, [%9];"
           "movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;"))
#endif

#if __CUDA_ARCH__ >= 800
KERNEL(ampere, MMA("m16n8k16.row.col.f32.bf16.bf16.f32", D4, A4, A2) MMA("m16n8k8.row.col.f32.tf32.tf32.f32", D4, A4, A2)
       MMA("m16n8k4.row.col.f32.tf32.tf32.f32", D4, A2, A1) MMA("m16n8k32.row.col.s32.u8.s8.s32", D4, A4, A2)
       MMA("m16n8k256.row.col.s32.b1.b1.s32.and.popc", D4, A4, A2) SPARSE("m16n8k32.row.col.f32.f16.f16.f32", D4, A4, A4)
       SPARSE("m16n8k64.row.col.s32.s8.s8.s32", D4, A4, A4)
       RUN(".reg .f64 x, y; mov.b64 x, {%0,%1}; mov.b64 y, {%2,%3};"
           "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {x,y}, {x}, {y}, {x,y}; mov.b64 {%0,%1}, x; mov.b64 {%2,%3}, y;"))
#endif

#if __CUDA_ARCH__ >= 890
KERNEL(ada, MMA("m16n8k32.row.col.f32.e4m3.e5m2.f32", D4, A4, A2) SPARSE("m16n8k64.row.col.f32.e4m3.e4m3.f32", D4, A4, A4))
#endif

#if __CUDA_ARCH__ >= 900
KERNEL(hopper, RUN("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%8]," D4 ";")
       RUN(".reg .f64 x, y, z, w; mov.b64 x, {%0,%1}; mov.b64 y, {%2,%3}; mov.b64 z, {%4,%5}; mov.b64 w, {%6,%7};"
           "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {x,y,z,w}, {x,y,z,w}, {y,x}, {x,y,z,w};"
           "mov.b64 {%0,%1}, x; mov.b64 {%2,%3}, y; mov.b64 {%4,%5}, z; mov.b64 {%6,%7}, w;"))
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
KERNEL(warpgroup, WGMMA(".sync.aligned.m64n16k16.f32.f16.f16", D8, "%12", "1, -1, 1, 1, 0")
       WGMMA(".sync.aligned.m64n16k16.f32.bf16.bf16", D8, A4, "1, 1, -1, 1") WGMMA(".sync.aligned.m64n16k8.f32.tf32.tf32", D8, "%12", "1, 1, 1")
       WGMMA(".sync.aligned.m64n16k32.f32.e4m3.e5m2", D8, "%12", "1, 1, 1") WGMMA(".sync.aligned.m64n16k32.s32.s8.u8", D8, A4, "1")
       WGMMA(".sync.aligned.m64n16k256.s32.b1.b1.and.popc", D8, "%12", "1")
       WGMMA(".sp.sync.aligned.m64n16k32.f32.f16.f16", D8, "%12", "%8, 0, 1, 1, 1, 0, 0"))
#endif

#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200
#define FIFTH(name, group)                                                                                              \
  KERNEL(name, RUN("tcgen05.alloc." group ".sync.aligned.shared::cta.b32 [%13], 32;"                                    \
    "tcgen05.relinquish_alloc_permit." group ".sync.aligned; .reg .b32 t; .reg .pred p; ld.shared.b32 t, [%13];"        \
    "setp.ne.u32 p, %8, 0; tcgen05.st.sync.aligned.32x32b.x4.b32 [t]," A4 "; tcgen05.wait::st.sync.aligned;"            \
    "tcgen05.cp." group ".128x256b [t], %12; tcgen05.fence::before_thread_sync;"                                        \
    "tcgen05.mma." group ".kind::f16 [t], %12, %12, %9, p; tcgen05.mma." group ".kind::tf32 [t], [t], %12, %9, p;"      \
    "tcgen05.mma.sp." group ".kind::f8f6f4 [t], %12, %12, [t], %9, p;"                                                  \
    "tcgen05.mma." group ".kind::mxf8f6f4.block_scale [t], %12, %12, %9, [t], [t], p;"                                  \
    "tcgen05.commit." group ".mbarrier::arrive::one.shared::cluster.b64 [%13]; tcgen05.fence::after_thread_sync;"       \
    "tcgen05.ld.sync.aligned.16x256b.x1.b32 " D4 ", [t]; tcgen05.ld.sync.aligned.16x64b.x2.pack::16b.b32 {%4,%5}, [t];" \
    "tcgen05.wait::ld.sync.aligned; tcgen05.dealloc." group ".sync.aligned.b32 t, 32;"))
FIFTH(one_block, "cta_group::1")
FIFTH(two_blocks, "cta_group::2")
#endif

#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1200
KERNEL(narrow, MMA("m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e3m2.f32", D4, A4, A2)
       RUN("mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 " D4 "," A4 "," A2 "," D4 ", %8, {0,0}, %9, {0,0};")
       RUN("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e2m3.f32.ue8m0 " D4 "," A4 "," A2 "," D4 ", %8, {0,0}, %9, {0,0};")
       RUN("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%4,%5}, [%8];"))
#endif

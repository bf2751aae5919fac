// Clusters, transaction barriers, bulk copies and register budgets: sm_90 and later.
#define RUN(text) asm volatile("{.reg .pred p; .reg .b32 r; .reg .b64 s;" text "}" : "+r"(x) : "r"(shared), "r"(barrier), "l"(data), "l"(&map) : "memory");

struct alignas(64) TensorMap {
  char bytes[128];
};

extern "C" __global__ void __cluster_dims__(2, 1, 1) clusters(unsigned *data, const __grid_constant__ TensorMap map) {
  __shared__ alignas(128) uint4 tile[257];
  unsigned x = data[threadIdx.x], shared = __cvta_generic_to_shared(tile), barrier = shared + 4096;
  RUN("griddepcontrol.wait; mbarrier.init.shared.b64 [%2], 1; fence.mbarrier_init.release.cluster; fence.proxy.async;")
  RUN("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned; mov.u32 r, %%cluster_ctarank; add.u32 %0, %0, r;")
  RUN("mapa.shared::cluster.u32 r, %1, %0; ld.shared::cluster.u32 %0, [r]; atom.shared::cluster.add.u32 %0, [r], %0;"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [r], %0, [%2];"
      "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [r], %0, [%2];"
      "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r];")
  RUN("elect.sync r|p, -1; @p mbarrier.arrive.expect_tx.shared.b64 s, [%2], 4096; prefetch.tensormap [%4];"
      "@p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%3], 2048, [%2];"
      "@p cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%4, {%0, %0}], [%2];"
      "WAIT: mbarrier.try_wait.parity.shared.b64 p, [%2], 0; @!p bra WAIT;")
  RUN("cp.async.bulk.global.shared::cta.bulk_group [%3], [%1], 1024; cp.async.bulk.prefetch.L2.global [%3], 512;"
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%3], [%1], 256;"
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%4, {%0, %0, %0}], [%1];"
      "cp.reduce.async.bulk.tensor.1d.global.shared::cta.max.bulk_group [%4, {%0}], [%1];"
      "cp.async.bulk.prefetch.tensor.2d.L2.global [%4, {%0, %0}]; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
      "fence.proxy.tensormap::generic.acquire.gpu [%3], 128; griddepcontrol.launch_dependents;")
#if __CUDA_ARCH__ >= 1000
  RUN("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%1], [%2]; st.bulk.weak.shared::cta [%1], 1024, 0;")
#endif
  data[threadIdx.x] = x;
}

#ifdef __CUDA_ARCH_FAMILY_SPECIFIC__
extern "C" __global__ void __launch_bounds__(384, 1) budgets(unsigned *data) {
  if (threadIdx.x < 128)
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  data[threadIdx.x] += 1;
}
#endif

// Integer, float, half and conversion instructions that libraries seldom use.
#define R(text) asm volatile("{.reg .b16 h, g; .reg .pred p; mov.b32 {h, g}, %0;" text "}" : "+r"(x), "+f"(f), "+d"(d), "+l"(l) : "r"(y), "r"(z));
#define H(text) R(text "mov.b32 %0, {h, g};")

extern "C" __global__ void arithmetic(unsigned *p, float *pf, double *pd, long long *pl) {
  int i = threadIdx.x;
  unsigned x = p[i], y = p[i + 32], z = p[i + 64];
  float f = pf[i];
  double d = pd[i];
  long long l = pl[i];
  R("popc.b32 %0, %0; clz.b32 %0, %0; brev.b32 %0, %0; bfind.shiftamt.s32 %0, %0; abs.s32 %0, %0;")
  R("bfe.s32 %0, %0, %4, %5; bfi.b32 %0, %0, %4, %5, 3; bmsk.wrap.b32 %0, %0, %4; szext.clamp.s32 %0, %0, %4;")
  R("shf.l.wrap.b32 %0, %0, %4, 7; shf.r.clamp.b32 %0, %0, %4, %5; prmt.b32.f4e %0, %0, %4, %5; prmt.b32.rc8 %0, %0, %4, %5;")
  R("dp4a.s32.u32 %0, %0, %4, %5; dp2a.hi.u32.u32 %0, %0, %4, %5; sad.s32 %0, %0, %4, %5; mul24.hi.s32 %0, %0, %4;")
  R("vabsdiff4.u32.u32.u32.add %0, %0, %4, %5; vadd2.s32.s32.s32.sat %0, %0, %4, %5; lop3.b32 %0, %0, %4, %5, 0x96;")
  R("mad.lo.cc.u32 %0, %0, %4, %5; madc.hi.cc.u32 %0, %0, %4, %5; addc.u32 %0, %0, %4; mul.hi.s64 %3, %3, %3; min.s64 %3, %3, 77;")
  R("sin.approx.f32 %1, %1; cos.approx.f32 %1, %1; ex2.approx.ftz.f32 %1, %1; lg2.approx.f32 %1, %1; rsqrt.approx.f32 %1, %1;")
  R("fma.rz.sat.f32 %1, %1, %1, 0f7FC12345; add.rm.ftz.f32 %1, %1, 0f3DCCCCCD; mul.rp.f32 %1, %1, %1; cvt.rmi.f32.f32 %1, %1;")
  R("setp.ltu.f32 p, %1, 0f40000000; selp.f32 %1, %1, 0fFFC00001, p; set.ge.f32.f32 %1, %1, 0f3F000000; div.approx.f32 %1, %1, %1;")
  R("fma.rm.f64 %2, %2, %2, %2; max.f64 %2, %2, 0d4000000000000000; rcp.approx.ftz.f64 %2, %2; rsqrt.approx.ftz.f64 %2, %2; cvt.rzi.f64.f64 %2, %2;")
  R("cvt.rzi.s64.f32 %3, %1; cvt.rp.f64.u64 %2, %3; cvt.rni.u32.f64 %0, %2; cvt.rz.f32.s32 %1, %0; cvt.f64.f32 %2, %1; cvt.rm.f32.f64 %1, %2;")
  R("cvt.sat.s8.s32 %0, %0; cvt.rn.f32.s8 %1, %0; cvt.rzi.u16.f32 %0, %1;")
  R("fma.rn.sat.f16x2 %0, %0, %4, %5; add.ftz.f16x2 %0, %0, %4; mul.f16x2 %0, %0, %5; set.lt.f16x2.f16x2 %0, %0, %4; abs.f16x2 %0, %0;")
  H("cvt.rz.f16.f32 h, %1; setp.gt.f16 p, h, g; @p cvt.rn.f16.f64 g, %2; cvt.f32.f16 %1, g; cvt.rni.s16.f16 h, h; cvt.rn.f16.s16 h, h;")
#if __CUDA_ARCH__ >= 750
  R("cvt.pack.sat.u8.s32.b32 %0, %0, %4, %5; cvt.pack.sat.s16.s32 %0, %0, %4;")
  R("tanh.approx.f32 %1, %1; tanh.approx.f16x2 %0, %0; ex2.approx.f16x2 %0, %0;")
#endif
#if __CUDA_ARCH__ >= 800
  R("fma.rn.relu.bf16x2 %0, %0, %4, %5; min.NaN.f16x2 %0, %0, %4; max.bf16x2 %0, %0, %5; min.NaN.f32 %1, %1, 0f3F000000;")
  p[96] = x;
  R("cvt.rn.relu.bf16x2.f32 %0, %1, %1; mov.b32 %1, %0; cvt.rna.tf32.f32 %0, %1; mov.b32 %1, %0; cvt.rz.f16x2.f32 %0, %1, %1;")
#endif
#if __CUDA_ARCH__ >= 900
  H("cvt.rn.satfinite.e4m3x2.f32 h, %1, %1; cvt.rn.f16x2.e5m2x2 %0, h; cvt.rn.satfinite.e5m2x2.f16x2 h, %0;")
  R("add.s16x2 %0, %0, %4; min.relu.s16x2 %0, %0, %5; max.relu.s32 %0, %0, %4; tanh.approx.bf16x2 %0, %0; max.xorsign.abs.f32 %1, %1, 0f3F000000;")
  x = __vimax3_s32(x, y, z) + __viaddmin_u32(x, y, z);
#endif
#if __CUDA_ARCH__ >= 1000
  R("fma.rn.f32x2 %3, %3, %3, %3; add.rz.f32x2 %3, %3, %3; mul.f32x2 %3, %3, %3; max.f32 %1, %1, %4, %5;")
#endif
  p[i] = x, pf[i] = f, pd[i] = d, pl[i] = l;
}

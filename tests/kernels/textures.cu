// Textures and surfaces of every shape.
__device__ float sum(float4 v) { return v.x + v.y + v.z + v.w; }

extern "C" __global__ void textures(float *p, cudaTextureObject_t t, cudaTextureObject_t *many) {
  int i = threadIdx.x;
  float x = p[i], y = p[i + 32], z = p[i + 64];
  float2 d = {x, y};
  float4 g = {x, y, z, 0};
  x += tex1Dfetch<float>(t, i) + tex1D<float>(t, x) + sum(tex2D<float4>(t, x, y)) + tex3D<float2>(many[i], x, y, z).y;
  x += tex1DLayered<float>(t, x, i) + tex2DLayered<int>(t, x, y, i) + texCubemap<float>(t, x, y, z);
  x += texCubemapLayered<float>(t, x, y, z, i) + sum(tex2Dgather<float4>(t, x, y, 2)) + tex2DLod<float>(t, x, y, z);
  x += tex2DGrad<float>(t, x, y, d, d) + tex3DGrad<float>(t, x, y, z, g, g) + tex1DGrad<float>(t, x, y, z);
  asm volatile("{.reg .b32 a, b; .reg .pred p; txq.width.b32 a, [%1]; tex.2d.v2.f16x2.f32 {a, b}|p, [%1, {%0, %0}], {a, a};"
               "tex.2dms.v4.f32.s32 {%0, a, b, b}, [%1, {a, b, a, a}]; tex.2d.v4.f32.f32 {%0, a, b, b}, [%1, {%0, %0}], %0;"
               "@p add.f32 %0, %0, %0;}" : "+f"(x) : "l"(t));
  p[i] = x;
}

extern "C" __global__ void surfaces(int *p, cudaSurfaceObject_t s, cudaSurfaceObject_t *many) {
  int i = threadIdx.x, x = p[i];
  x += surf1Dread<char>(s, i) + surf2Dread<int4>(s, i, x, cudaBoundaryModeClamp).w + surf3Dread<short>(many[i], i, x, 2, cudaBoundaryModeZero);
  x += surf1DLayeredread<int2>(s, i, x).y + surf2DLayeredread<int>(s, i, x, 1);
  surf1Dwrite(x, s, i), surf2Dwrite(make_int4(x, i, x, i), s, i, x), surf3Dwrite((char)x, many[x], i, x, 1);
  surf2DLayeredwrite(make_int2(x, i), s, i, x, 3, cudaBoundaryModeZero);
  asm volatile("sured.b.add.2d.u32.trap [%1, {%0, %0}], %0; sured.p.min.1d.b32.clamp [%1, {%0}], %0;"
               "sust.p.2d.v4.b32.trap [%1, {%0, %0}], {%0, %0, %0, %0}; suq.height.b32 %0, [%1];" : "+r"(x) : "l"(s));
  p[i] = x;
}

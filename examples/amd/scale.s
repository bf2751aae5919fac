// data[i] *= factor, for the 64 work-items of one work-group.
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"

.text
.globl scale
.type scale, @function
.p2align 8
scale:
  s_load_dwordx2 s[2:3], s[0:1], 0x0
  s_getpc_b64 s[4:5]
  s_add_u32 s4, s4, factor@rel32@lo+4
  s_addc_u32 s5, s5, factor@rel32@hi+12
  s_load_dword s4, s[4:5], 0x0
  v_and_b32 v0, 0x3ff, v0
  v_cmp_gt_u32 vcc, 64, v0
  s_and_saveexec_b64 s[0:1], vcc
  s_cbranch_execz .Ldone
  v_lshlrev_b32 v0, 2, v0
  s_waitcnt lgkmcnt(0)
  global_load_dword v1, v0, s[2:3]
  s_waitcnt vmcnt(0)
  v_mul_f32 v1, s4, v1
  global_store_dword v0, v1, s[2:3]
.Ldone:
  s_endpgm
.size scale, . - scale

.rodata
.p2align 6
.amdhsa_kernel scale
  .amdhsa_kernarg_size 8
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr .amdgcn.next_free_vgpr
  .amdhsa_next_free_sgpr .amdgcn.next_free_sgpr
  .amdhsa_accum_offset 4
.end_amdhsa_kernel
factor:
  .float 2.5

.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.target: amdgcn-amd-amdhsa--gfx942
amdhsa.kernels:
  - .name: scale
    .symbol: scale.kd
    .args:
      - { .name: data, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 12
    .vgpr_count: 2
    .max_flat_workgroup_size: 64
.end_amdgpu_metadata

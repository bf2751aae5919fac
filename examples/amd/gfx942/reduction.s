// sums[g] = the sum of the 256 floats of work-group g, by a tree in LDS.
.target gfx942

.kernel reduction
  .param ptr data
  .param ptr sums
  .reqntid 256
  .shared partial, 256 * 4
  .ureg64 data_base, sums_base
  .ureg half
  .reg slot, at, x, y

  s_load_dwordx2 data_base, kernarg, data
  s_load_dwordx2 sums_base, kernarg, sums
  v_lshlrev_b32 slot, 2, workitem_id.x
  v_lshl_add_u32 at, workgroup_id.x, 10, slot
  s_waitcnt lgkmcnt(0)
  global_load_dword x, at, data_base
  s_movk_i32 half, 128 * 4
  s_waitcnt vmcnt(0)
next:
  ds_write_b32 slot, x offset:partial
  s_waitcnt lgkmcnt(0)
  s_barrier
  v_cmpx_gt_u32 vcc, half, slot  // The upper half of the work-items drops out.
  v_add_u32 at, half, slot
  ds_read_b32 y, at offset:partial
  s_lshr_b32 half, half, 1
  s_cmp_ge_u32 half, 4
  s_waitcnt lgkmcnt(0)
  v_add_f32 x, x, y
  s_cbranch_scc1 next

  v_lshlrev_b32 at, 2, workgroup_id.x
  global_store_dword at, x, sums_base
  s_endpgm
.end

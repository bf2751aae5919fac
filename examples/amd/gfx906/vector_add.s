// sum[i] = a[i] + b[i] for i < n. Buffer descriptors do the bounds check.
.target gfx906

// Makes `descriptor` cover `bytes` from the pointer `base` on.
.macro buffer descriptor, base
  s_load_dwordx2 \descriptor\().lo, kernarg, \base
  s_mov_b32 \descriptor\().z, bytes
  s_mov_b32 \descriptor\().w, 0x20000  // 32-bit data
.endm

.kernel vector_add
  .param ptr a
  .param ptr b
  .param ptr sum
  .param u32 n
  .reqntid 256
  .ureg128 a_buffer, b_buffer, sum_buffer
  .ureg bytes
  .reg at, x, y

  s_load_dword bytes, kernarg, n
  v_lshl_add_u32 at, workgroup_id.x, 8, workitem_id.x
  v_lshlrev_b32 at, 2, at
  s_waitcnt lgkmcnt(0)
  s_lshl_b32 bytes, bytes, 2
  buffer a_buffer, a
  buffer b_buffer, b
  buffer sum_buffer, sum
  s_waitcnt lgkmcnt(0)
  buffer_load_dword x, at, a_buffer, 0 offen
  buffer_load_dword y, at, b_buffer, 0 offen
  s_waitcnt vmcnt(0)
  v_add_f32 x, x, y
  buffer_store_dword x, at, sum_buffer, 0 offen
  s_endpgm
.end

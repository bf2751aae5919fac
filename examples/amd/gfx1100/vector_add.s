// sum[i] = a[i] + b[i] for i < n.
.target gfx1100

.kernel vector_add
  .param ptr a
  .param ptr b
  .param ptr sum
  .param u32 n
  .reqntid 256
  .ureg64 a_base, b_base, sum_base
  .ureg count
  .pred inside
  .reg i, x, y

  s_load_b64 a_base, kernarg, a
  s_load_b64 b_base, kernarg, b
  s_load_b64 sum_base, kernarg, sum
  s_load_b32 count, kernarg, n
  v_lshl_add_u32 i, workgroup_id.x, 8, workitem_id.x
  s_waitcnt lgkmcnt(0)
  v_cmp_lt_u32 inside, i, count
  s_and_b32 exec_lo, exec_lo, inside
  s_cbranch_execz done
  v_lshlrev_b32 i, 2, i
  global_load_b32 x, i, a_base
  global_load_b32 y, i, b_base
  s_waitcnt vmcnt(0)
  v_add_f32 x, x, y
  global_store_b32 i, x, sum_base
done:
  s_endpgm
.end

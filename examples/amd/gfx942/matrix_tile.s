// product = left × rightᵀ. All are 16 × 16 and stored by rows, the factors as halves and the
// product as floats. One wave does it with one MFMA.
.target gfx942

.kernel matrix_tile
  .param ptr left
  .param ptr right
  .param ptr product
  .reqntid 64
  .ureg64 left_base, right_base, product_base
  .reg line, quarter, from, to
  .reg64 row, column
  .areg sums[4]

  s_load_dwordx2 left_base, kernarg, left
  s_load_dwordx2 right_base, kernarg, right
  s_load_dwordx2 product_base, kernarg, product
  // A lane holds one quarter of one line of each factor.
  v_and_b32 line, 15, workitem_id.x
  v_lshrrev_b32 quarter, 4, workitem_id.x
  v_lshl_add_u32 from, line, 2, quarter
  v_lshlrev_b32 from, 3, from
  s_waitcnt lgkmcnt(0)
  global_load_dwordx2 row, from, left_base
  global_load_dwordx2 column, from, right_base
  // Its results are rows 4 × quarter and up of column `line`.
  v_lshl_add_u32 to, quarter, 6, line
  v_lshlrev_b32 to, 2, to
  s_waitcnt vmcnt(0)
  v_mfma_f32_16x16x16_f16 sums, row, column, 0
  s_nop 7
.irp i, 0, 1, 2, 3
  global_store_dword to, sums[\i], product_base offset:\i * 64
.endr
  s_endpgm
.end

// product = left × rightᵀ. All are 16 × 16 and stored by rows, the factors as halves and the
// product as floats. GCN has no matrix instructions, so each work-item makes one dot product.
.target gfx906

.kernel matrix_tile
  .param ptr left
  .param ptr right
  .param ptr product
  .reqntid 16, 16
  .ureg64 left_base, right_base, product_base
  .reg row_at, column_at, at, sum, row[8], column[8]

  s_load_dwordx2 left_base, kernarg, left
  s_load_dwordx2 right_base, kernarg, right
  s_load_dwordx2 product_base, kernarg, product
  v_lshlrev_b32 row_at, 5, workitem_id.y
  v_lshlrev_b32 column_at, 5, workitem_id.x
  s_waitcnt lgkmcnt(0)
  global_load_dwordx4 row[0:3], row_at, left_base
  global_load_dwordx4 row[4:7], row_at, left_base offset:16
  global_load_dwordx4 column[0:3], column_at, right_base
  global_load_dwordx4 column[4:7], column_at, right_base offset:16
  v_lshl_add_u32 at, workitem_id.y, 4, workitem_id.x
  v_lshlrev_b32 at, 2, at
  v_mov_b32 sum, 0
  s_waitcnt vmcnt(0)
.irp k, 0, 1, 2, 3, 4, 5, 6, 7
  v_dot2_f32_f16 sum, row[\k], column[\k], sum
.endr
  global_store_dword at, sum, product_base
  s_endpgm
.end

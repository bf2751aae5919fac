// product = left × rightᵀ. All are 16 × 16 and stored by rows, the factors as halves and the
// product as floats. One wave does it with one WMMA.
.target gfx1100

.kernel matrix_tile
  .param ptr left
  .param ptr right
  .param ptr product
  .reqntid 32
  .ureg64 left_base, right_base, product_base
  .reg from, to, row[8], column[8], sums[8]

  s_load_b64 left_base, kernarg, left
  s_load_b64 right_base, kernarg, right
  s_load_b64 product_base, kernarg, product
  // Lanes l and l + 16 both hold line l of each factor.
  v_and_b32 from, 15, workitem_id.x
  v_lshlrev_b32 from, 5, from
  s_waitcnt lgkmcnt(0)
  global_load_b128 row[0:3], from, left_base
  global_load_b128 row[4:7], from, left_base offset:16
  global_load_b128 column[0:3], from, right_base
  global_load_b128 column[4:7], from, right_base offset:16
.irp i, 0, 2, 4, 6
  v_dual_mov_b32 sums[\i], 0 :: v_dual_mov_b32 sums[\i + 1], 0
.endr
  v_lshlrev_b32 to, 2, workitem_id.x
  s_waitcnt vmcnt(0)
  v_wmma_f32_16x16x16_f16 sums, row, column, sums
  // Each register holds two rows of the product.
.irp i, 0, 1, 2, 3, 4, 5, 6, 7
  global_store_b32 to, sums[\i], product_base offset:\i * 128
.endr
  s_endpgm
.end

// Shows where a kernel's ids arrive, and how its parameters are described.
__attribute__((reqd_work_group_size(8, 4, 2)))
kernel void probe(uint count, global float *data, float scale, double wide, uint4 four) {
  local volatile uint tile[256];
  tile[0] = __builtin_amdgcn_workgroup_id_x();
  tile[1] = __builtin_amdgcn_workgroup_id_y();
  tile[2] = __builtin_amdgcn_workgroup_id_z();
  tile[3] = __builtin_amdgcn_workitem_id_x();
  tile[4] = __builtin_amdgcn_workitem_id_y();
  tile[5] = __builtin_amdgcn_workitem_id_z();
  tile[count] = *data;
}

// Writes what is remembered into the host's memory, in numpy_store.py's order.

__device__ void write_point(int number, float3 place, u32 note, const Grid& grid) {
  const View& view = *grid.view;
  if (number >= view.room) return;
  const float x = place.x * grid.metres + view.corner[0], y = place.y * grid.metres + view.corner[1];
  view.cloud[number] = make_float4(x, y, place.z * 0.001f + view.corner[2], __uint_as_float(note));
}

// The sum of `value` over the block's earlier threads. That over all of them is added to `total`.
__device__ int sum_before(int value, int& total) {
  __shared__ int sums[BLOCK / 32];
  int sum = value;
  for (int reach = 1; reach < 32; reach *= 2) {
    const int other = __shfl_up_sync(WHOLE_WARP, sum, reach);
    if (threadIdx.x % 32 >= reach) sum += other;
  }
  __syncthreads();
  if (threadIdx.x % 32 == 31) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  for (int warp = 0; warp < BLOCK / 32; ++warp) {
    total += sums[warp];
    if (warp < threadIdx.x / 32) sum += sums[warp];
  }
  return sum - value;
}

// A block for each row: its cells, its drops' points, and where each column's points start.
KERNEL grid_rows(const Grid grid) {
  const int row = blockIdx.x;
  int earlier[2] = {0, 0}, voxels = 0, drops = 0;  // the next one's place in the cloud
  FOR_BLOCK(other, grid.side) {
    const int* counts = grid.row_counts + 2 * other;
    earlier[0] += other < row ? counts[0] : 0, earlier[1] += counts[0] + (other < row ? counts[1] : 0);
  }
  sum_before(earlier[0], voxels), sum_before(earlier[1], drops);
  for (int column = threadIdx.x; column - (int)threadIdx.x < grid.side; column += BLOCK) {
    const int cell = row * grid.side + column;
    const u32 sure = column < grid.side ? grid.sure[cell] : 0;
    const int floor = column < grid.side ? grid.floor[slot_of(grid, cell)] : 0;
    const bool is_drop = floor >> Z_BITS == EDGE;
    int start = voxels, drop = drops;
    start += sum_before(__popc(sure), voxels), drop += sum_before(is_drop, drops);
    if (column >= grid.side) continue;
    grid.cells[cell] = sure || is_drop ? 100 : floor > 0 ? 0 : -1, grid.starts[cell] = start;
    const float z = (floor & Z_MASK) + EDGE_HEIGHT - Z_ZERO;
    if (column == (int)grid.view->eyes[0].x && row == (int)grid.view->eyes[0].y) grid.report[1] = floor;
    if (is_drop) write_point(drop, make_float3(column + 0.5f, row + 0.5f, z), 1, grid);
  }
  if (row == grid.side - 1 && threadIdx.x == 0) *grid.report = drops;
}

KERNEL grid_cloud(const Grid grid) {
  const int layer = threadIdx.x % 32;
  FOR_EACH_COLUMN(place) {
    const int cell = grid.columns[place];
    if (!(grid.sure[cell] >> layer & 1)) continue;
    const i64 voxel = grid.voxels[(i64)slot_of(grid, cell) * grid.layers + layer];
    const u32 note = (u32)(voxel >> UP_AT) << NOTE_REACH_AT | layer << NOTE_LAYER_AT;
    const int number = grid.starts[cell] + __popc(grid.sure[cell] & (1u << layer) - 1);
    write_point(number, position(cell, voxel, grid.side), note, grid);
  }
}

// Counts each ray's steps. Neighbouring work-items follow the same ray from neighbouring pixels, so
// their reads coalesce and they stop at about the same time. The foreground's size is known only on
// the device, so a fixed number of work-items strides over it.
//
// OpenCL rounds additions and conversions exactly, so ties fall as they do in StarDist.

// After the values' columns come the counts' low bytes and then their high ones, each as [all
// samples' foreground][ray].
KERNEL count_steps(Patch patch, int star_at, __global const int* labels, __global const int* points,
                   __global uchar* results, ulong counts_at, ulong values_at, int columns) {
  const Star star = (Star)ints_at(patch, star_at);
  const int ray = get_global_id(1);
  const size_t sample = get_global_id(2);
  const size_t first_point = sample * volume_of(star->points);
  const uint depth = star->patch[0];
  const uint height = star->patch[1];
  const uint width = star->patch[2];
  __global const float* step = floats_at(patch, star->rays_at) + 3 * ray;
  const float step_z = step[0];
  const float step_y = step[1];
  const float step_x = step[2];
  labels += sample * volume_of(star->patch);

  __global struct SampleCounts* counts = RESULT(struct SampleCounts, counts_at) + sample;
  const uint foreground = counts->foreground;
  const size_t before = counts->before;
  __global uchar* low = results + values_at + sizeof(float) * columns * counts->total;
  __global uchar* high = low + (size_t)counts->total * star->ray_count;
  for (uint rank = get_global_id(0); rank < foreground; rank += get_global_size(0)) {
    int at[3];
    unflatten(star->points, points[first_point + rank], at);
    for (int axis = 0; axis < 3; ++axis) at[axis] = at[axis] * star->grid[axis] + star->crop[axis];
    const int label = labels[flatten(star->patch, at[0], at[1], at[2])];

    int steps = 0;
    for (float dz = step_z, dy = step_y, dx = step_x;; dz += step_z, dy += step_y, dx += step_x) {
      const uint z = (int)rint((float)at[0] + dz);
      const uint y = (int)rint((float)at[1] + dy);
      const uint x = (int)rint((float)at[2] + dx);
      if (z >= depth || y >= height || x >= width) break;
      // 0 is a cleared component.
      if (labels[(z * height + y) * width + x] != label || label == 0) break;
      ++steps;
    }
    const size_t out = (before + rank) * star->ray_count + ray;
    low[out] = (uchar)steps;
    if (star->has_high) high[out] = (uchar)(steps >> 8);
    if (steps > 255) atomic_or(&counts->is_wide, 1u);
  }
}

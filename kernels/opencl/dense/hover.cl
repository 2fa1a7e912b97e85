// hv: [sample][pixel][horizontal, vertical]. One work-item per pixel.
KERNEL write_hv(Tables tables, __global const int* labels, Object objects, __global uchar* results,
                ulong hv_at) {
  __global const int* shape = ((Patch)tables)->patch;
  const int pixel = get_global_id(0);
  if (pixel >= volume_of(shape)) return;
  const size_t here = get_global_id(1) * volume_of(shape) + pixel;
  __global float* hv = RESULT(float, hv_at) + 2 * here;
  hv[0] = hv[1] = 0;
  if (labels[here] <= 0) return;
  const Object own = objects_of_sample(tables, objects) + labels[here];
  int at[3];
  unflatten(shape, pixel, at);
  for (int axis = 1; axis < 3; ++axis) {
    // Times the count of pixels, both are whole numbers.
    const long offset = (long)at[axis] * own->pixels - sum_of(own, axis);
    const long farthest = offset < 0 ? own->lo[axis] : own->hi[axis] - 1;
    if (offset != 0) hv[2 - axis] = offset / (float)abs(farthest * own->pixels - sum_of(own, axis));
  }
}

// hv: [sample][pixel][horizontal, vertical]. One work-item per pixel.
KERNEL write_hv(Patch patch, __global const int* labels, Object objects, __global uchar* results,
                ulong hv_at) {
  const int pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  const size_t here = get_global_id(1) * patch->pixels + pixel;
  __global float* hv = RESULT(float, hv_at) + 2 * here;
  hv[0] = hv[1] = 0;
  if (labels[here] <= 0) return;
  const Object object = objects_of_sample(patch, objects) + labels[here];
  int at[3];
  unflatten(patch->shape, pixel, at);
  for (int axis = 1; axis < 3; ++axis) {
    // Times the count of pixels, both are whole numbers.
    const long offset = (long)at[axis] * object->pixels - sum_of(object, axis);
    const long farthest = offset < 0 ? object->lo[axis] : object->hi[axis] - 1;
    if (offset != 0)
      hv[2 - axis] = offset / (float)abs(farthest * object->pixels - sum_of(object, axis));
  }
}

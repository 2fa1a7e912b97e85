// The squared distances to the two nearest objects, one axis at a time. An object that is among a
// pixel's nearest two is so on each leg of the way there, so no pass needs to keep a third.
//
// squares, whose: [sample][nearest, second][pixel]. One work-item per pixel.
KERNEL relax_nearest(Patch patch, int axis, int margin, int costs_at, float far,
                     __global const int* labels, __global const float* squares,
                     __global const int* whose, __global uchar* results, ulong out_at,
                     __global int* out_whose) {
  __global const int* shape = patch->shape;
  const size_t size = patch->pixels;
  const int pixel = get_global_id(0);
  if (pixel >= size) return;
  const size_t here = 2 * get_global_id(1) * size + pixel;
  labels += get_global_id(1) * size + pixel;
  int at[3];
  unflatten(shape, pixel, at);
  const int stride = axis == 2 ? 1 : axis == 1 ? shape[2] : shape[1] * shape[2];
  float2 best = far;
  int2 best_labels = 0;
  for (int step = -min(margin, at[axis]); step <= min(margin, shape[axis] - 1 - at[axis]); ++step) {
    for (int place = 0; place < (axis == 2 ? 1 : 2); ++place) {
      const size_t there = here + place * size + step * stride;
      const int label = axis == 2 ? labels[step] : whose[there];
      if (label <= 0) break;
      const float square = (axis == 2 ? 0 : squares[there]) + floats_at(patch, costs_at)[abs(step)];
      if (square < best.x) {
        if (label != best_labels.x) {
          best.y = best.x;
          best_labels.y = best_labels.x;
        }
        best.x = square;
        best_labels.x = label;
      } else if (label != best_labels.x && square < best.y) {
        best.y = square;
        best_labels.y = label;
      }
    }
  }
  __global float* out = RESULT(float, out_at);
  out[here] = best.x;
  out[here + size] = best.y;
  out_whose[here] = best_labels.x;
  out_whose[here + size] = best_labels.y;
}

// The Euclidean distance transform of all objects at once, one axis after the other, and `prob`.
// As on the CPU, a pixel looks outwards until no farther one can be nearer. One work-item per pixel
// of the field, so neighbours read neighbouring addresses along every axis.

int field_stride(Star star, const int* at) {
  return flatten(star->patch, at[0] * star->field_step[0], at[1] * star->field_step[1],
                 at[2] * star->field_step[2]);
}

int pixel_of_field(Star star, const int* at) {
  return flatten(star->patch, 0, star->crop[1], star->crop[2]) + field_stride(star, at);
}

// This work-item's pixel of the field, and its label. Null on the background and beyond the field.
__global const int* find_label(Star star, __global const int* labels, int* at) {
  if (get_global_id(0) >= volume_of(star->field)) return 0;
  unflatten(star->field, get_global_id(0), at);
  labels += get_global_id(1) * volume_of(star->patch) + pixel_of_field(star, at);
  return labels[0] > 0 ? labels : 0;
}

// For an object that fills the field, whose edge then counts as background.
float square_to_edge(Patch patch, Star star, const int* at) {
  float best = INFINITY;
  for (int axis = 3 - star->dimensions; axis < 3; ++axis) {
    const int pixels = min(at[axis] + 1, star->field[axis] - at[axis]);
    best = fmin(best, floats_at(patch, star->costs_at[axis])[pixels]);
  }
  return best;
}

// Axes go from 2 down. The first pass does not read `from`, and none reads the background's.
KERNEL relax_squares(Patch patch, int star_at, int axis, __global const int* labels,
                     __global const float* from, __global float* to) {
  const Star star = (Star)ints_at(patch, star_at);
  int at[3];
  labels = find_label(star, labels, at);
  if (!labels) return;
  const int label = labels[0];
  const size_t here = get_global_id(1) * volume_of(star->field) + get_global_id(0);
  from += here;

  const int unit[3] = {axis == 0, axis == 1, axis == 2};
  const int label_stride = field_stride(star, unit);
  const int stride = flatten(star->field, unit[0], unit[1], unit[2]);
  const int before = at[axis];
  const int after = star->field[axis] - 1 - before;
  __global const float* costs = floats_at(patch, star->costs_at[axis]);

  float best = axis == 2 ? INFINITY : from[0];
  for (int n = 1; n <= max(before, after) && costs[n] < best; ++n) {
    for (int shift = -n; shift <= n; shift += 2 * n) {
      if (shift < -before || shift > after) continue;
      if (labels[shift * label_stride] != label) {
        best = costs[n];
      } else if (axis != 2) {
        best = fmin(best, from[shift * stride] + costs[n]);
      }
    }
  }
  to[here] =
      axis == 3 - star->dimensions && best == INFINITY ? square_to_edge(patch, star, at) : best;
}

// maxima: [sample's first_object + label]. One work-item per label.
KERNEL clear_maxima(Patch patch, int star_at, __global uint* maxima) {
  const Sample sample = sample_table(patch, get_global_id(1));
  const int label = get_global_id(0);
  if (label <= sample->highest_label) maxima[sample->first_object + label] = 0;
}

// Positive floats order as their bits do.
KERNEL find_maxima(Patch patch, int star_at, __global const int* labels,
                   __global const float* squares, __global uint* maxima) {
  const Star star = (Star)ints_at(patch, star_at);
  int at[3];
  labels = find_label(star, labels, at);
  if (!labels) return;
  squares += get_global_id(1) * volume_of(star->field) + get_global_id(0);
  const int label = labels[0];
  // Only a row's peaks compete, which spares most of the atomic operations.
  const int next = star->field_step[2];
  if (at[2] > 0 && labels[-next] == label && squares[-1] > squares[0]) return;
  if (at[2] + 1 < star->field[2] && labels[next] == label && squares[1] >= squares[0]) return;
  atomic_max(&maxima[sample_table(patch, get_global_id(1))->first_object + label],
             as_uint(squares[0]));
}

// Fills that column of the values, which are [column][all samples' foreground]. One work-item per
// point.
KERNEL pack_probability(Patch patch, int star_at, __global const int* labels,
                        __global const float* squares, __global const uint* maxima,
                        __global const int* points, __global uchar* results, ulong counts_at,
                        ulong values_at, int column) {
  const Star star = (Star)ints_at(patch, star_at);
  const size_t sample = get_global_id(1);
  __global const struct SampleCounts* counts = RESULT(struct SampleCounts, counts_at) + sample;
  if (get_global_id(0) >= counts->foreground) return;
  __global float* prob = RESULT(float, values_at) + (size_t)column * counts->total;
  const size_t out = counts->before + get_global_id(0);
  int at[3];
  unflatten(star->points, points[sample * volume_of(star->points) + get_global_id(0)], at);
  for (int axis = 0; axis < 3; ++axis) at[axis] *= star->grid[axis] / star->field_step[axis];
  const int label = labels[sample * volume_of(star->patch) + pixel_of_field(star, at)];
  if (label == 0) {  // A cleared component.
    prob[out] = 0;
    return;
  }
  const float square =
      squares[sample * volume_of(star->field) + flatten(star->field, at[0], at[1], at[2])];
  const float largest = as_float(maxima[sample_table(patch, sample)->first_object + label]);
  // Division need not be exact here, and prob must reach 1 without passing it.
  prob[out] = square == largest ? 1.0f : fmin(sqrt(square) / sqrt(largest), 1.0f);
}

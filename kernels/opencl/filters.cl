// The ops that look at other pixels or channels. The last dimension of a range is the op, counted
// from `first_op`. Fourier transforms and matrix products come between these kernels.

// Where the images have that channel of a pixel of the op's sample.
size_t value_index(Patch patch, Op op, int channel, size_t pixel) {
  return ((size_t)op->sample * patch->pixels + pixel) * patch->channels + channel;
}

// parts: [op][kSumParts][sum, count], with a work-group for each.
KERNEL sum_channel(Patch patch, int first_op, __global const float* images,
                   __global const int* labels, __global float2* parts) {
  __local float2 sums[kGroupSize];
  const Op op = op_table(patch, first_op + get_global_id(1));
  const size_t pixels = patch->pixels;
  images += value_index(patch, op, op->channel, 0);
  labels += op->sample * pixels;

  float sum = 0;
  float lost = 0;  // Kahan's summation.
  int count = 0;
  for (size_t i = get_global_id(0); i < pixels; i += get_global_size(0)) {
    if (labels[i] == kPaddingLabel) continue;
    ++count;
    const float term = images[i * patch->channels] - lost;
    lost = ((sum + term) - sum) - term;
    sum += term;
  }
  sums[get_local_id(0)] = (float2)(sum, count);
  barrier(CLK_LOCAL_MEM_FENCE);

  if (get_local_id(0) != 0) return;
  float2 all = 0;
  for (int i = 0; i < kGroupSize; ++i) all += sums[i];
  parts[get_global_id(1) * kSumParts + get_group_id(0)] = all;
}

KERNEL stretch_contrast(Patch patch, int first_op, __global const float2* parts,
                        __global float* images) {
  const Op op = op_table(patch, first_op + get_global_id(1));
  const size_t pixels = patch->pixels;
  images += value_index(patch, op, op->channel, 0);

  float2 all = 0;
  for (int i = 0; i < kSumParts; ++i) all += parts[get_global_id(1) * kSumParts + i];
  const float shift = all.x / fmax(all.y, 1.0f) * (1 - op->first);
  for (size_t i = get_global_id(0); i < pixels; i += get_global_size(0)) {
    images[i * patch->channels] = saturated(images[i * patch->channels] * op->first + shift);
  }
}

// ranges: [op][least, most], with a work-item for each.
KERNEL probe_range(Patch patch, int first_op, __global const float* images,
                   __global float2* ranges) {
  if (get_global_id(0) != 0) return;
  const Op op = op_table(patch, first_op + get_global_id(1));
  float least = 1e15f;
  float most = -1e15f;
  for (uint i = 0; i < op->triple[2]; ++i) {
    const size_t pixel = (ulong)((i + 1) * 0x9E3779B9u) * patch->pixels >> 32;
    const float value = images[value_index(patch, op, op->triple[0], pixel)];
    if (i < op->triple[1]) least = fmin(least, value);
    most = fmax(most, value);
  }
  ranges[get_global_id(1)] = (float2)(least, most);
}

KERNEL stretch_range(Patch patch, int first_op, __global const float2* ranges,
                     __global float* images) {
  const Op op = op_table(patch, first_op + get_global_id(1));
  const size_t pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  const float2 range = ranges[get_global_id(1)];
  const float scale = (op->second - op->first) / fmax(range.y - range.x, op->third);
  const float value = images[value_index(patch, op, op->triple[0], pixel)];
  images[value_index(patch, op, op->channel, pixel)] =
      saturated((value - range.x) * scale + op->first);
}

// In units of 1 / bins of a pixel, all edges are integers.
float bin_mean(__global const float* line, size_t stride, int length, int bins, int bin) {
  const int begin = bin * length;
  float sum = 0;
  for (int i = begin / bins; i * bins < begin + length; ++i) {
    sum += line[i * stride] * (min(begin + length, (i + 1) * bins) - max(begin, i * bins));
  }
  return sum / length;
}

float filter_line(Patch patch, Op op, int axis, __global const float* line, size_t stride, int at) {
  const int length = patch->shape[axis];
  const int count = op->shape[axis];
  if (op->kind == kCoarsen) {
    const int twice = max((2 * at + 1) * count - length, 0);
    const int bin = twice / (2 * length);
    const float left = bin_mean(line, stride, length, count, bin);
    const float right = bin_mean(line, stride, length, count, min(bin + 1, count - 1));
    return left + (right - left) * (twice % (2 * length)) / (2 * length);
  }
  __global const float* taps = floats_at(patch, op->lists_at[axis]);
  float sum = 0;
  for (int i = 0; i < count; ++i)
    sum += taps[i] * line[mirror(at + i - count / 2, length) * stride];
  return sum;
}

// Axes go from 2 down. The first pass reads the image instead of `from`, and the last writes it
// instead of `to`. Both are [op][pixel].
KERNEL filter_axis(Patch patch, int first_op, int axis, __global float* images,
                   __global const float* from, __global float* to) {
  const Op op = op_table(patch, first_op + get_global_id(1));
  const size_t pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  const size_t plane = get_global_id(1) * patch->pixels;
  images += value_index(patch, op, op->channel, 0);

  int at[3];
  unflatten(patch->shape, pixel, at);
  const size_t stride = flatten(patch->shape, axis == 0, axis == 1, axis == 2);
  const size_t start = pixel - at[axis] * stride;
  const float value =
      axis == 2
          ? filter_line(patch, op, axis, images + start * patch->channels, patch->channels, at[2])
          : filter_line(patch, op, axis, from + plane + start, stride, at[axis]);
  if (axis > 3 - patch->dimensions) {
    to[plane + pixel] = value;
  } else {
    images += pixel * patch->channels;
    images[0] = saturated((1 - op->first) * images[0] + op->first * value);
  }
}

// Lays out the mirrored channel and the kernel for a cyclic convolution of the shape op->triple.
// What lies before the first pixel, or before the kernel's centre, comes at the end.
// Both are [op][point], and zeros from `op_count` on.
KERNEL pad_for_fourier(Patch patch, int first_op, int op_count, __global const float* images,
                       __global float2* signal, __global float2* response) {
  const int index = get_global_id(0);
  const size_t points = volume_of(op_table(patch, first_op)->triple);
  if (index >= points) return;
  signal += get_global_id(1) * points;
  response += get_global_id(1) * points;
  if (get_global_id(1) >= op_count) {
    signal[index] = response[index] = (float2)(0, 0);
    return;
  }
  const Op op = op_table(patch, first_op + get_global_id(1));
  int at[3];
  unflatten(op->triple, index, at);
  int tap = 0;
  float weight = 1;
  bool in_kernel = true;
  for (int axis = 0; axis < 3; ++axis) {
    const int radius = op->shape[axis] / 2;
    const int position =
        at[axis] < op->triple[axis] - radius ? at[axis] : at[axis] - op->triple[axis];
    at[axis] = mirror(position, patch->shape[axis]);
    in_kernel = in_kernel && position <= radius;
    if (!in_kernel) continue;
    tap = tap * op->shape[axis] + position + radius;
    if (op->kind == kWideBlur) weight *= floats_at(patch, op->lists_at[axis])[position + radius];
  }
  if (in_kernel && op->kind == kConvolution) weight = floats_at(patch, op->lists_at[3])[tap];
  const size_t pixel = flatten(patch->shape, at[0], at[1], at[2]);
  signal[index] = (float2)(images[value_index(patch, op, op->channel, pixel)], 0);
  response[index] = (float2)(in_kernel ? weight : 0.0f, 0);
}

// From [point][op] to [op][point].
KERNEL multiply_spectra(Patch patch, int first_op, __global const float2* signal,
                        __global const float2* response, __global float2* product) {
  const size_t index = get_global_id(0);
  const size_t points = volume_of(op_table(patch, first_op)->triple);
  if (index >= points) return;
  const float2 a = signal[index * get_global_size(1) + get_global_id(1)];
  const float2 b = response[index * get_global_size(1) + get_global_id(1)];
  product[get_global_id(1) * points + index] =
      (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// signal: [point][transform]
KERNEL crop_from_fourier(Patch patch, int first_op, int transforms, __global const float2* signal,
                         __global float* images) {
  const Op op = op_table(patch, first_op + get_global_id(1));
  const size_t pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  int at[3];
  unflatten(patch->shape, pixel, at);
  images += value_index(patch, op, op->channel, pixel);
  const size_t point = flatten(op->triple, at[0], at[1], at[2]);
  const float value = signal[point * transforms + get_global_id(1)].x;
  images[0] = saturated((1 - op->first) * images[0] + op->first * value);
}

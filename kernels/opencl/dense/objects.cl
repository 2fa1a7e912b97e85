// Each object's box, size and centroid.

typedef __global struct ObjectTable* Object;

Object objects_of_sample(Patch patch, Object objects) {
  return objects + sample_table(patch, get_global_id(1))->first_object;
}

// The length of the object's run that starts at the pixel, or 0 if none does.
int run_from(__global const int* labels, int pixel, int width) {
  const int x = pixel % width;
  if (labels[pixel] <= 0 || (x > 0 && labels[pixel - 1] == labels[pixel])) return 0;
  int length = 1;
  while (x + length < width && labels[pixel + length] == labels[pixel]) ++length;
  return length;
}

// OpenCL 1.2 has atomics for 32 bits only.
void add_to_sum(__global uint* words, ulong value) {
  const uint before = atomic_add(&words[0], (uint)value);
  const uint carry = (value + before) >> 32;
  if (carry != 0) atomic_add(&words[1], carry);
}

long sum_of(Object object, int axis) {
  return upsample(object->sums[axis][1], object->sums[axis][0]);
}

// One work-item per label.
KERNEL clear_objects(Patch patch, Object objects) {
  if (get_global_id(0) > sample_table(patch, get_global_id(1))->highest_label) return;
  const Object object = objects_of_sample(patch, objects) + get_global_id(0);
  for (int axis = 0; axis < 3; ++axis) {
    object->lo[axis] = INT_MAX;
    object->hi[axis] = 0;
    object->sums[axis][0] = object->sums[axis][1] = 0;
  }
  object->pixels = 0;
}

// One work-item per pixel.
KERNEL measure_objects(Patch patch, __global const int* labels, Object objects) {
  const int pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  labels += get_global_id(1) * patch->pixels;
  const int length = run_from(labels, pixel, patch->shape[2]);
  if (length == 0) return;
  const Object object = objects_of_sample(patch, objects) + labels[pixel];
  int at[3];
  unflatten(patch->shape, pixel, at);
  atomic_add(&object->pixels, length);
  for (int axis = 0; axis < 3; ++axis) {
    const int last = at[axis] + (axis == 2 ? length - 1 : 0);
    atomic_min(&object->lo[axis], at[axis]);
    atomic_max(&object->hi[axis], last + 1);
    add_to_sum(object->sums[axis], (ulong)length * (at[axis] + last) / 2);
  }
}

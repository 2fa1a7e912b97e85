// Each object's box, size and centroid.

typedef __global struct ObjectTable* Object;

Object objects_of_sample(Tables tables, Object objects) {
  return objects + sample_table(tables, get_global_id(1))->first_object;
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
KERNEL clear_objects(Tables tables, Object objects) {
  if (get_global_id(0) > sample_table(tables, get_global_id(1))->highest_label) return;
  const Object own = objects_of_sample(tables, objects) + get_global_id(0);
  for (int axis = 0; axis < 3; ++axis) {
    own->lo[axis] = INT_MAX;
    own->hi[axis] = 0;
    own->sums[axis][0] = own->sums[axis][1] = 0;
  }
  own->pixels = 0;
}

// One work-item per pixel.
KERNEL measure_objects(Tables tables, __global const int* labels, Object objects) {
  __global const int* shape = ((Patch)tables)->patch;
  const int pixel = get_global_id(0);
  if (pixel >= volume_of(shape)) return;
  labels += get_global_id(1) * volume_of(shape);
  const int length = run_from(labels, pixel, shape[2]);
  if (length == 0) return;
  const Object own = objects_of_sample(tables, objects) + labels[pixel];
  int at[3];
  unflatten(shape, pixel, at);
  atomic_add(&own->pixels, length);
  for (int axis = 0; axis < 3; ++axis) {
    const int last = at[axis] + (axis == 2 ? length - 1 : 0);
    atomic_min(&own->lo[axis], at[axis]);
    atomic_max(&own->hi[axis], last + 1);
    add_to_sum(own->sums[axis], (ulong)length * (at[axis] + last) / 2);
  }
}

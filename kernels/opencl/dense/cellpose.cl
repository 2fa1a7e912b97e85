// Cellpose's flows, with the sums in the order of targets/cellpose/, so the bytes are the CPU's.
//
// list: [sample][slot], a pixel and a bit for each neighbour that is of its object, by object.
// heat: [sample][2][pixel], written only on objects. The count of steps is even, so it ends in [0].
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef __global struct DiffusionTable* Diffusion;

#define NEIGHBOUR_BIT(z, y, x) (1 << (9 * (z) + 3 * (y) + (x) + 13))

KERNEL clear_diffusion(Patch patch, Diffusion diffusions) {
  const Diffusion all = diffusions + get_global_id(1);
  if (get_global_id(0) == 0) all->steps = all->objects = all->pixels = 0;
}

// present: [first_object + i], the labels that the patch has. One work-item per label.
KERNEL plan_diffusion(Patch patch, Object objects, Diffusion diffusions, __global int* present) {
  const Sample sample = sample_table(patch, get_global_id(1));
  const int label = get_global_id(0);
  if (label > sample->highest_label) return;
  const Object object = objects_of_sample(patch, objects) + label;
  if (object->pixels == 0) return;
  const Diffusion all = diffusions + get_global_id(1);
  int sides = 0;
  for (int axis = 0; axis < 3; ++axis) sides += object->hi[axis] - object->lo[axis];
  atomic_max(&all->steps, patch->dimensions == 2 ? 2 * (sides + 1) : 6 * (sides + 3));
  present[sample->first_object + atomic_inc(&all->objects)] = label;
  object->has_settled = 0;
  object->list_end = atomic_add(&all->pixels, object->pixels);
}

// One work-item per pixel.
KERNEL list_object_pixels(Patch patch, __global const int* labels, Object objects,
                          __global int2* list) {
  __global const int* shape = patch->shape;
  const int first = get_global_id(0);
  if (first >= patch->pixels) return;
  labels += get_global_id(1) * patch->pixels;
  const int length = run_from(labels, first, shape[2]);
  if (length == 0) return;
  const Object object = objects_of_sample(patch, objects) + labels[first];
  list += get_global_id(1) * patch->pixels + atomic_add(&object->list_end, length);
  int at[3];
  unflatten(shape, first, at);
  for (int i = 0; i < length; ++i, ++at[2]) {
    int bits = 0;
    for (int z = max(at[0] - 1, 0); z < min(at[0] + 2, shape[0]); ++z) {
      for (int y = max(at[1] - 1, 0); y < min(at[1] + 2, shape[1]); ++y) {
        for (int x = max(at[2] - 1, 0); x < min(at[2] + 2, shape[2]); ++x) {
          if (labels[flatten(shape, z, y, x)] == labels[first])
            bits |= NEIGHBOUR_BIT(z - at[0], y - at[1], x - at[2]);
        }
      }
    }
    list[i] = (int2)(first + i, bits);
  }
}

double square_from_centroid(Patch patch, Object object, int pixel) {
  const int first = patch->dimensions == 3 ? 1 : 0;
  int at[3];
  unflatten(patch->shape, pixel, at);
  double squares[3];
  for (int axis = 0; axis < 3; ++axis) {
    const long corner = object->lo[axis] - first;
    double mean = (double)(sum_of(object, axis) - corner * object->pixels) / object->pixels;
    if (patch->dimensions == 2) mean = rint(mean);
    const double offset = (at[axis] - corner) - mean;
    squares[axis] = offset * offset;
  }
  return squares[0] + squares[2] + squares[1];
}

double mean_around(Patch patch, __global const double* heat, int bits) {
  const int row = patch->shape[2];
  const int plane = patch->shape[1] * row;
#define HEAT(z, y, x) ((bits & NEIGHBOUR_BIT(z, y, x)) != 0 ? heat[z * plane + y * row + x] : 0.0)
#define ALONG_ROW(y) (HEAT(0, y, -1) + HEAT(0, y, 1) + HEAT(0, y, 0))
  if (patch->dimensions == 2) return (ALONG_ROW(-1) + ALONG_ROW(1) + ALONG_ROW(0)) * (1.0 / 9);
  const double in_plane = HEAT(0, 0, -1) + HEAT(0, 0, 1) + (HEAT(0, -1, 0) + HEAT(0, 1, 0));
  return (in_plane + (HEAT(-1, 0, 0) + HEAT(1, 0, 0) + heat[0])) * (1.0 / 7);
}

// A work-group takes an object at a time through the next steps, which a barrier keeps in time.
KERNEL spread_heat(Patch patch, int steps_done, Object objects, Diffusion diffusions,
                   __global const int* present, __global const int2* list, __global double* heat) {
  __local double squares[kGroupSize];
  __local int pixels[kGroupSize];
  __local int last_moved;
  const size_t size = patch->pixels;
  const Diffusion all = diffusions + get_global_id(1);
  const int item = get_local_id(0);
  present += sample_table(patch, get_global_id(1))->first_object;
  heat += 2 * get_global_id(1) * size;
  const int end = min(steps_done + kStepsAtOnce, all->steps);
  const int present_count = steps_done < end ? all->objects : 0;

  for (int number = get_group_id(0); number < present_count; number += get_num_groups(0)) {
    const Object object = objects_of_sample(patch, objects) + present[number];
    const int count = object->has_settled ? 0 : object->pixels;
    __global const int2* listed = list + get_global_id(1) * size + object->list_end - count;

    double least = HUGE_VAL;
    int centre = 0;
    for (int i = item; i < count; i += kGroupSize) {
      const double square = square_from_centroid(patch, object, listed[i].x);
      if (square > least || (square == least && listed[i].x > centre)) continue;
      least = square;
      centre = listed[i].x;
    }
    squares[item] = least;
    pixels[item] = centre;
    if (item == 0) last_moved = steps_done;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 0; other < kGroupSize; ++other) {
      if (squares[other] > least || (squares[other] == least && pixels[other] > centre)) continue;
      least = squares[other];
      centre = pixels[other];
    }

    // The array has the centre with the next step's gain, and its work-item has it without.
    double at_centre = 0;
    for (int i = item; i < count; i += kGroupSize) {
      const double before = steps_done == 0 ? 0 : heat[listed[i].x];
      if (listed[i].x == centre) at_centre = before;
      heat[listed[i].x] = listed[i].x == centre ? before + 1 : before;
    }
    int step = steps_done;
    do {
      ++step;
      barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
      __global const double* from = heat + (step % 2 == 0 ? size : 0);
      __global double* to = heat + (step % 2 == 0 ? 0 : size);
      bool moves = false;
      for (int i = item; i < count; i += kGroupSize) {
        const int pixel = listed[i].x;
        const double now = mean_around(patch, from + pixel, listed[i].y);
        moves |= fabs(now - (pixel == centre ? at_centre : from[pixel])) > 1e-9 * now;
        if (pixel == centre) at_centre = now;
        to[pixel] = pixel == centre ? now + 1 : now;
      }
      if (moves && step % kStepsBetweenChecks == 0) atomic_max(&last_moved, step);
      barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    } while (step < end && step < last_moved + kStepsBetweenChecks);
    if (item == 0) object->has_settled = step >= last_moved + kStepsBetweenChecks;
    for (int i = item; i < count; i += kGroupSize) {
      if (listed[i].x == centre) heat[centre] = at_centre;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

// flows: [sample][pixel][axis]. One work-item per pixel.
KERNEL write_flows(Patch patch, __global const int* labels, __global const double* heat,
                   __global uchar* results, ulong flows_at) {
  __global const int* shape = patch->shape;
  const int pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  const size_t start = get_global_id(1) * patch->pixels;
  labels += start + pixel;
  heat += 2 * start + pixel;
  int at[3];
  unflatten(shape, pixel, at);
  double slope[3] = {0, 0, 0};
  for (int axis = 2, stride = 1; axis >= 0 && labels[0] > 0; stride *= shape[axis--]) {
    slope[axis] = (at[axis] + 1 < shape[axis] && labels[stride] > 0 ? heat[stride] : 0.0) -
                  (at[axis] > 0 && labels[-stride] > 0 ? heat[-stride] : 0.0);
  }
  const double scale =
      1 / (1e-60 + sqrt(slope[0] * slope[0] + slope[1] * slope[1] + slope[2] * slope[2]));
  __global float* flow = RESULT(float, flows_at) + (start + pixel) * patch->dimensions;
  for (int axis = 3 - patch->dimensions; axis < 3; ++axis) *flow++ = slope[axis] * scale;
}

#endif

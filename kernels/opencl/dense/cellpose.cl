// Cellpose's flows, with the sums in the order of targets/cellpose/, so the bytes are the CPU's.
//
// list: [sample][slot], a pixel and a bit for each neighbour that is of its object, by object.
// heat: [sample][2][pixel], written only on objects. The count of steps is even, so it ends in [0].
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef __global struct DiffusionTable* Diffusion;

#define NEIGHBOUR_BIT(z, y, x) (1 << (9 * (z) + 3 * (y) + (x) + 13))

bool is_large(Patch patch, Object object) {
  return object->pixels > min((int)kLargestForOneGroup, patch->pixels / 2);
}

KERNEL clear_diffusion(Patch patch, Diffusion diffusions) {
  const Diffusion all = diffusions + get_global_id(1);
  if (get_global_id(0) == 0) all->steps = all->objects = all->large_pixels = all->small_pixels = 0;
}

// present: [first_object + i], the labels that the patch has. One work-item per label.
KERNEL plan_diffusion(Patch patch, Object objects, Diffusion diffusions, __global int* present) {
  const Sample sample = sample_table(patch, get_global_id(1));
  const int label = get_global_id(0);
  if (label > sample->highest_label) return;
  const Object object = objects_of_sample(patch, objects) + label;
  const int pixels = object->pixels;
  if (pixels == 0) return;
  const Diffusion all = diffusions + get_global_id(1);
  int sides = 0;
  for (int axis = 0; axis < 3; ++axis) sides += object->hi[axis] - object->lo[axis];
  atomic_max(&all->steps, patch->dimensions == 2 ? 2 * (sides + 1) : 6 * (sides + 3));
  present[sample->first_object + atomic_inc(&all->objects)] = label;
  object->last_moved[0] = object->last_moved[1] = 0;
  object->list_end = is_large(patch, object)
                         ? atomic_add(&all->large_pixels, pixels)
                         : patch->pixels - pixels - atomic_add(&all->small_pixels, pixels);
}

// One work-item per pixel.
KERNEL list_object_pixels(Patch patch, __global const int* labels, Object objects,
                          __global int2* list, __global double* heat) {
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
    heat[2 * get_global_id(1) * patch->pixels + first + i] = 0;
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

// A work-group takes an object at a time.
KERNEL find_centres(Patch patch, Object objects, Diffusion diffusions, __global const int* present,
                    __global const int2* list) {
  __local double squares[kGroupSize];
  __local int pixels[kGroupSize];
  const int item = get_local_id(0);
  present += sample_table(patch, get_global_id(1))->first_object;
  list += get_global_id(1) * patch->pixels;
  const int present_count = diffusions[get_global_id(1)].objects;
  for (int number = get_group_id(0); number < present_count; number += get_num_groups(0)) {
    const Object object = objects_of_sample(patch, objects) + present[number];
    double least = HUGE_VAL;
    int centre = 0;
    for (int i = object->list_end - object->pixels + item; i < object->list_end; i += kGroupSize) {
      const double square = square_from_centroid(patch, object, list[i].x);
      if (square > least || (square == least && list[i].x > centre)) continue;
      least = square;
      centre = list[i].x;
    }
    squares[item] = least;
    pixels[item] = centre;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 1; other < kGroupSize && item == 0; ++other) {
      if (squares[other] > least || (squares[other] == least && pixels[other] > centre)) continue;
      least = squares[other];
      centre = pixels[other];
    }
    if (item == 0) object->centre = centre;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

// The centre, which lies `to_centre` pixels further, gains 1 before each step.
double mean_around(Patch patch, __global const double* heat, int bits, int to_centre) {
  const int row = patch->shape[2];
  const int plane = patch->shape[1] * row;
  const double gained = heat[to_centre] + 1;
#define HEAT_AT(way) ((way) == to_centre ? gained : heat[way])
#define HEAT(z, y, x) \
  ((bits & NEIGHBOUR_BIT(z, y, x)) != 0 ? HEAT_AT(z * plane + y * row + x) : 0.0)
#define ALONG_ROW(y) (HEAT(0, y, -1) + HEAT(0, y, 1) + HEAT(0, y, 0))
  if (patch->dimensions == 2) return (ALONG_ROW(-1) + ALONG_ROW(1) + ALONG_ROW(0)) * (1.0 / 9);
  const double in_plane = HEAT(0, 0, -1) + HEAT(0, 0, 1) + (HEAT(0, -1, 0) + HEAT(0, 1, 0));
  return (in_plane + (HEAT(-1, 0, 0) + HEAT(1, 0, 0) + HEAT_AT(0))) * (1.0 / 7);
}

// Steps count from 1. A step that checks writes the other entry than the one that it reads.
bool has_settled(Object object, int step) {
  const int checks = (step - 1) / kStepsBetweenChecks;
  return object->last_moved[checks % 2] != checks;
}

void take_step(Patch patch, Object object, int step, int2 listed, __global double* heat) {
  heat += 2 * get_global_id(1) * patch->pixels + listed.x;
  __global const double* from = heat + (step % 2 == 0 ? patch->pixels : 0);
  const double now = mean_around(patch, from, listed.y, object->centre - listed.x);
  heat[step % 2 == 0 ? 0 : patch->pixels] = now;
  const int checks = step / kStepsBetweenChecks;
  if (step % kStepsBetweenChecks == 0 && fabs(now - *from) > 1e-9 * now)
    atomic_max(&object->last_moved[checks % 2], checks);
}

// A work-group takes a small object at a time through the next steps, which a barrier keeps in
// time.
KERNEL spread_in_small(Patch patch, int steps_done, Object objects, Diffusion diffusions,
                       __global const int* present, __global const int2* list,
                       __global double* heat) {
  const Diffusion all = diffusions + get_global_id(1);
  present += sample_table(patch, get_global_id(1))->first_object;
  list += get_global_id(1) * patch->pixels;
  for (int number = get_group_id(0); number < all->objects; number += get_num_groups(0)) {
    const Object object = objects_of_sample(patch, objects) + present[number];
    const int first = object->list_end - object->pixels + get_local_id(0);
    const int last = is_large(patch, object) ? 0 : min(steps_done + kStepsAtOnce, all->steps);
    for (int step = steps_done + 1; step <= last && !has_settled(object, step); ++step) {
      for (int i = first; i < object->list_end; i += kGroupSize)
        take_step(patch, object, step, list[i], heat);
      barrier(CLK_GLOBAL_MEM_FENCE);
    }
  }
}

// One step, with one work-item for each pixel of the large objects.
KERNEL spread_in_large(Patch patch, int step, Object objects, Diffusion diffusions,
                       __global const int* labels, __global const int2* list,
                       __global double* heat) {
  const Diffusion all = diffusions + get_global_id(1);
  if (get_global_id(0) >= all->large_pixels || step > all->steps) return;
  const size_t start = get_global_id(1) * patch->pixels;
  const int2 listed = list[start + get_global_id(0)];
  const Object object = objects_of_sample(patch, objects) + labels[start + listed.x];
  if (!has_settled(object, step)) take_step(patch, object, step, listed, heat);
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
  if (patch->dimensions == 3) *flow++ = slope[0] * scale;
  flow[0] = slope[1] * scale;
  flow[1] = slope[2] * scale;
}

#endif

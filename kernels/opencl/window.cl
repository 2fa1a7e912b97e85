// Reads each patch from the resident tiles of its source: one work-item per pixel.

// Moves uploaded pages to their places. The last dimension of the range is the page.
KERNEL place_pages(Patch patch, __global const uint4* uploads, __global uint4* memory) {
  const size_t page = ints_at(patch, patch->fresh_at)[get_global_id(1)];
  memory[page * get_global_size(0) + get_global_id(0)] =
      uploads[get_global_id(1) * get_global_size(0) + get_global_id(0)];
}

// No value straddles two pages, as sizes are powers of two.
__global const uchar* byte_of_tile(__global const uchar* memory, Ints pages, int byte) {
  return memory + ((size_t)pages[byte >> kTileBits] << kTileBits) + (byte & ((1 << kTileBits) - 1));
}

float stored_pixel(__global const uchar* memory, Ints pages, int type, int value) {
  switch (type) {
    case kUint8:
      return *byte_of_tile(memory, pages, value);
    case kInt8:
      return *(__global const char*)byte_of_tile(memory, pages, value);
    case kUint16:
      return *(__global const ushort*)byte_of_tile(memory, pages, value * 2);
    case kInt16:
      return *(__global const short*)byte_of_tile(memory, pages, value * 2);
    default:
      return *(__global const float*)byte_of_tile(memory, pages, value * 4);
  }
}

int stored_label(__global const uchar* memory, Ints pages, int bytes, int pixel) {
  __global const uchar* at = byte_of_tile(memory, pages, pixel * bytes);
  if (bytes == 1) return *at;
  return bytes == 2 ? *(__global const ushort*)at : *(__global const int*)at;
}

// A pixel of the footprint. `at` counts from the image's first pixel.
struct Stored {
  Ints pages;
  int within;
};

struct Stored find_stored(Patch patch, Sample sample, const int* at) {
  int tile = 0;
  int within = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const int bits = sample->tile_bits[axis];
    tile = tile * sample->tile_count[axis] + (at[axis] >> bits) - sample->first_tile[axis];
    within = (within << bits) | (at[axis] & ((1 << bits) - 1));
  }
  const struct Stored stored = {
      ints_at(patch, sample->pages_at) + tile * (sample->pixel_pages + sample->label_bytes),
      within};
  return stored;
}

// The source position that a pixel of the patch shows.
struct Place {
  int cell[3];
  float fraction[3];
  int beyond;
  int reflection[3];
};

// As in plan/reflections.h.
int reflection_at(int position, int size) {
  if (size == 1 || position == 0) return 0;
  return position < 0 ? -((size - 2 - position) / (size - 1)) : (position - 1) / (size - 1);
}

void place_exactly(Patch patch, Sample sample, const int* at, struct Place* place) {
  EACH(along, 3) {
    int wanted = sample->origin[along];
    EACH(axis, 3) {
      if (sample->source_axis[axis] == along)
        wanted += sample->reversed[axis] ? patch->shape[axis] - 1 - at[axis] : at[axis];
    }
    place->cell[along] = mirror(wanted, sample->shape[along]);
    place->beyond |= place->cell[along] != wanted;
    place->reflection[along] = reflection_at(wanted, sample->shape[along]);
  }
}

// These two round as cpu/warp.cc does. `displacements` is this pixel's first.
void warp_position(Patch patch, Sample sample, const int* at, __global const float* displacements,
                   float* positions) {
  const size_t pixels = patch->pixels;
  EACH(axis, 3) {
    __global const float* row = sample->rows[axis];
    positions[axis] = ((row[3] + row[0] * at[0]) + row[1] * at[1]) + row[2] * at[2];
    for (int i = 0; i < sample->displacement_count; ++i)
      positions[axis] +=
          displacements[(3 * ints_at(patch, sample->displacements_at)[i] + axis) * pixels];
  }
}

void place_warped(Patch patch, Sample sample, const float* positions, struct Place* place) {
  const bool flat = patch->shape[0] == 1 && sample->shape[0] == 1;
  EACH(axis, 3) {
    if (flat && axis == 0) continue;
    float position = positions[axis];
    const float last = sample->box_shape[axis] - 1;
    place->beyond |= position < -0.5f || position >= last + 0.5f;
    const float middle = 0.5f * last;
    const float way = fmin(fabs(position - middle), 0x1p22f) + (middle - 7.0f / 16);
    const int count = (int)(way * (2 * sample->frequency[axis]));
    place->reflection[axis] = position < middle ? -count : count;
    position = fmin(fabs(position), 0x1p22f);
    position = fabs(position - trunc(position * sample->frequency[axis]) * (2 * last));
    position = fmin(fmin(position, fabs(2 * last - position)), last);
    const int cell = (int)fmin(position, fmax(last - 1, 0.0f));
    place->cell[axis] = sample->box_origin[axis] + cell;
    place->fraction[axis] = position - cell;
  }
}

INLINE float interpolate(Patch patch, __global const uchar* memory, Sample sample,
                         const struct Place* place, int channel) {
  // A neighbour without weight is not read: it may lie beyond the footprint.
  float planes[2] = {0, 0};
  EACH(z, 2) {
    if (z > (place->fraction[0] > 0)) continue;
    float rows[2] = {0, 0};
    EACH(y, 2) {
      if (y > (place->fraction[1] > 0)) continue;
      float pair[2] = {0, 0};
      EACH(x, 2) {
        if (x > (place->fraction[2] > 0)) continue;
        const int at[3] = {place->cell[0] + z, place->cell[1] + y, place->cell[2] + x};
        const struct Stored stored = find_stored(patch, sample, at);
        pair[x] = stored_pixel(memory, stored.pages, sample->pixel_type,
                               stored.within * patch->channels + channel);
      }
      rows[y] = pair[0] + place->fraction[2] * (pair[1] - pair[0]);
    }
    planes[z] = rows[0] + place->fraction[1] * (rows[1] - rows[0]);
  }
  return planes[0] + place->fraction[0] * (planes[1] - planes[0]);
}

// As SourceView::patch_label.
int patch_label(Sample sample, int code) {
  const int cut = code - (sample->object_count + 1);
  const int hole = cut - (sample->object_count + 1);
  if (hole > 0) return sample->hole_mark != 0 ? hole + sample->hole_mark : 0;
  return cut < 0 ? code : cut == 0 ? -1 : cut + sample->cut_mark;
}

// As Reflections::label_in, but for any label and reflection.
int label_in(Patch patch, Sample sample, const int* reflection, int label) {
  if (label <= 0 || sample->copy_count < 0 || (reflection[0] | reflection[1] | reflection[2]) == 0)
    return label;
  const int key[4] = {without_mark(label), reflection[0], reflection[1], reflection[2]};
  for (int low = 0, high = sample->copy_count; low < high;) {
    const int middle = (low + high) / 2;
    Ints copy = ints_at(patch, sample->copies_at) + 5 * middle;
    int order = 0;
    EACH(word, 4) order = order != 0 ? order : (copy[word] > key[word]) - (copy[word] < key[word]);
    if (order == 0) return copy[4] + marks_of(label);
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return -1;
}

// displacements: [field's slot][axis][pixel]
KERNEL read_window(Patch patch, __global const uchar* memory, __global const float* displacements,
                   __global float* images, __global int* labels) {
  const Sample sample = sample_table(patch, get_global_id(1));
  const int pixel = get_global_id(0);
  const size_t pixels = patch->pixels;
  if (pixel >= pixels || sample->is_generated) return;
  const size_t out = get_global_id(1) * pixels + pixel;

  int at[3];
  unflatten(patch->shape, pixel, at);
  struct Place place = {{0, 0, 0}, {0, 0, 0}, 0, {0, 0, 0}};
  float positions[3] = {0, 0, 0};
  if (sample->is_warped) {
    warp_position(patch, sample, at, sample->displacement_count > 0 ? displacements + pixel : 0,
                  positions);
    place_warped(patch, sample, positions, &place);
  } else {
    place_exactly(patch, sample, at, &place);
  }
  const bool ignored = place.beyond && sample->ignores_border;

  for (int axis = 0; axis < 3; ++axis) at[axis] = place.cell[axis] + (place.fraction[axis] >= 0.5f);
  const struct Stored nearest = find_stored(patch, sample, at);
  const int code = stored_label(memory, nearest.pages + sample->pixel_pages, sample->label_bytes,
                                nearest.within);
  labels[out] = ignored ? sample->padding_label
                        : label_in(patch, sample, place.reflection, patch_label(sample, code));

  EACH(axis, 3) {
    if (!sample->is_nearest) continue;
    place.cell[axis] = at[axis];
    place.fraction[axis] = 0;
  }
  __global const float* normalization = floats_at(patch, sample->normalization_at);
  for (int c = 0; c < patch->channels; ++c) {
    float sum = 0;
    for (int tap = 0; tap < max(sample->tap_count, 1) && !ignored; ++tap) {
      if (sample->tap_count > 0) {
        __global const float* offset = floats_at(patch, sample->taps_at) + 3 * tap;
        const float moved[3] = {positions[0] + offset[0], positions[1] + offset[1],
                                positions[2] + offset[2]};
        place_warped(patch, sample, moved, &place);
      }
      const float stored = interpolate(patch, memory, sample, &place, c);
      const float value = (stored - normalization[2 * c]) / normalization[2 * c + 1];
      sum = sample->tap_count > 0 ? sum + (1.0f / sample->tap_count) * value : value;
    }
    images[out * patch->channels + c] = sum;
  }
}

// Once the intensity ops no longer need to know the padding.
KERNEL ignore_padding(Patch patch, __global int* labels) {
  if (get_global_id(0) >= patch->pixels) return;
  labels += get_global_id(1) * patch->pixels + get_global_id(0);
  if (*labels == kPaddingLabel) *labels = -1;
}

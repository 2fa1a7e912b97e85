// Reads each patch from the resident tiles of its source: one work-item per pixel.

// Moves uploaded pages to their places. The last dimension of the range is the page.
KERNEL place_pages(Tables tables, __global const uint4* uploads, __global uint4* memory) {
  const size_t page = tables[((Patch)tables)->fresh_at + get_global_id(1)];
  memory[page * get_global_size(0) + get_global_id(0)] =
      uploads[get_global_id(1) * get_global_size(0) + get_global_id(0)];
}

int mirror(int position, int size) {
  if (position >= 0 && position < size) return position;
  if (size == 1) return 0;
  const int period = 2 * (size - 1);
  const int folded = (int)abs(position) % period;
  return folded < size ? folded : period - folded;
}

// No value straddles two pages, as sizes are powers of two.
__global const uchar* byte_of_tile(__global const uchar* memory, Tables pages, int byte) {
  return memory + ((size_t)pages[byte >> kTileBits] << kTileBits) + (byte & ((1 << kTileBits) - 1));
}

float stored_pixel(__global const uchar* memory, Tables pages, int type, int value) {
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

int stored_label(__global const uchar* memory, Tables pages, int bytes, int pixel) {
  __global const uchar* at = byte_of_tile(memory, pages, pixel * bytes);
  if (bytes == 1) return *at;
  return bytes == 2 ? *(__global const ushort*)at : *(__global const int*)at;
}

KERNEL read_window(Tables tables, __global const uchar* memory, __global float* images,
                   __global int* labels) {
  const Patch patch = (Patch)tables;
  const Sample sample = sample_table(tables, get_global_id(1));
  const int pixel = get_global_id(0);
  if (pixel >= volume_of(patch->patch)) return;
  const size_t out = get_global_id(1) * volume_of(patch->patch) + pixel;

  int at[3];
  unflatten(patch->patch, pixel, at);
  int from[3] = {0, 0, 0};
  for (int axis = 0; axis < 3; ++axis) {
    from[sample->source_axis[axis]] =
        sample->reversed[axis] ? patch->patch[axis] - 1 - at[axis] : at[axis];
  }
  int tile = 0;
  int within = 0;
  bool beyond = false;
  for (int axis = 0; axis < 3; ++axis) {
    const int wanted = sample->origin[axis] + from[axis];
    const int position = mirror(wanted, sample->shape[axis]);
    const int bits = sample->tile_bits[axis];
    beyond |= position != wanted;
    tile = tile * sample->tile_count[axis] + (position >> bits) - sample->first_tile[axis];
    within = (within << bits) | (position & ((1 << bits) - 1));
  }
  const bool ignored = beyond && sample->ignores_border;
  Tables pages = tables + sample->pages_at + tile * (sample->pixel_pages + sample->label_bytes);

  const int label = stored_label(memory, pages + sample->pixel_pages, sample->label_bytes, within);
  labels[out] = ignored || label > sample->object_count ? -1 : label;
  __global const float* normalization = floats_at(tables, sample->normalization_at);
  for (int c = 0; c < patch->channels; ++c) {
    const float value =
        stored_pixel(memory, pages, sample->pixel_type, within * patch->channels + c);
    images[out * patch->channels + c] =
        ignored ? 0.0f : (value - normalization[2 * c]) / normalization[2 * c + 1];
  }
}

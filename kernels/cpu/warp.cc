// A group of rows passes through loops that each do one thing, so that all but the loads from the
// source are vectorised. Those are scalar: gathers are no faster, and would read beyond the array.
#include <cmath>
#include <cstring>

#include "kernels/base/buffer.h"
#include "kernels/base/cancellation.h"
#include "kernels/cpu/reproducible_math.h"
#include "kernels/cpu/window.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/warp.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/field_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {

constexpr int kBlock = 256;

// Where a block of the patch's pixels lies in the source. Offsets count from the footprint.
struct Places {
  HWY_ALIGN float fractions[3][kBlock];
  HWY_ALIGN uint64_t corners[kBlock];
  HWY_ALIGN uint64_t nearest[kBlock];
  HWY_ALIGN int32_t beyond[kBlock];  // Only under Border::kIgnore.
};

struct Reader {
  const SourceView& source;
  Vec3 size;      // Of the footprint.
  int64_t first;  // Its first pixel.
  int first_axis;
  bool ignores_border;
  int32_t padding_label;
};

// Mirrors positions into one axis of the footprint.
class Mirror {
 public:
  explicit Mirror(int size)
      : last_(static_cast<float>(size - 1)),
        last_cell_(greater(last_ - 1, 0)),
        frequency_(mirror_frequency(size)) {}

  // Returns the pixel before the position.
  template <bool kMayLeave>
  HWY_INLINE uint32_t fold(float at, float& fraction) const {
    if constexpr (kMayLeave) {
      at = lesser(std::abs(at), kFarthestPosition);
      at = std::abs(at - static_cast<float>(static_cast<int32_t>(at * frequency_)) * (2 * last_));
      at = lesser(lesser(at, std::abs(2 * last_ - at)), last_);
    }
    const auto cell = static_cast<int32_t>(lesser(at, last_cell_));
    fraction = at - static_cast<float>(cell);
    return cell;
  }

  HWY_INLINE int32_t reflection(float at) const {
    const float half = 0.5F * last_;
    const float way = lesser(std::abs(at - half), kFarthestPosition) + (half - kReflectionOverhang);
    const auto count = static_cast<int32_t>(way * (2 * frequency_));
    return at < half ? -count : count;
  }

  HWY_INLINE bool is_beyond(float at) const { return at < -0.5F || at >= last_ + 0.5F; }

  HWY_INLINE bool holds_all(const float* positions) const {
    // Floats that are not negative order as their bits do, and the others come after them.
    uint32_t highest = 0;
    for (int i = 0; i < kBlock; ++i)
      highest = std::max(highest, std::bit_cast<uint32_t>(positions[i]));
    return highest <= std::bit_cast<uint32_t>(last_);
  }

 private:
  float last_;
  float last_cell_;
  float frequency_;
};

using Positions = std::array<const float*, 3>;

template <bool kVolume, bool kMayLeave>
HWY_NOINLINE void locate(const Reader& reader, const Positions& positions,
                         Places& HWY_RESTRICT places) {
  const Mirror depth(reader.size[kZ]);
  const Mirror rows(reader.size[kY]);
  const Mirror columns(reader.size[kX]);
  const float* HWY_RESTRICT zs = positions[kZ];
  const float* HWY_RESTRICT ys = positions[kY];
  const float* HWY_RESTRICT xs = positions[kX];
  const uint32_t height = reader.source.shape[kY];
  const uint32_t width = reader.source.shape[kX];
  for (int i = 0; i < kBlock; ++i) {
    uint32_t row = rows.fold<kMayLeave>(ys[i], places.fractions[kY][i]);
    uint32_t near_row = row + (places.fractions[kY][i] >= 0.5F ? 1 : 0);
    if constexpr (kVolume) {
      const uint32_t plane = depth.fold<kMayLeave>(zs[i], places.fractions[kZ][i]) * height;
      row += plane;
      near_row += plane + (places.fractions[kZ][i] >= 0.5F ? height : 0);
    }
    const uint32_t column = columns.fold<kMayLeave>(xs[i], places.fractions[kX][i]);
    places.corners[i] = uint64_t{row} * width + column;
    places.nearest[i] =
        uint64_t{near_row} * width + (column + (places.fractions[kX][i] >= 0.5F ? 1 : 0));
  }
  if (!reader.ignores_border) return;
  for (int i = 0; i < kBlock; ++i) {
    places.beyond[i] = static_cast<int32_t>(depth.is_beyond(zs[i])) |
                       static_cast<int32_t>(rows.is_beyond(ys[i])) |
                       static_cast<int32_t>(columns.is_beyond(xs[i]));
  }
}

// Returns whether all positions lie within the footprint.
bool locate(const Reader& reader, const Positions& positions, Places& places) {
  bool inside = true;
  for (int axis = kX; axis >= reader.first_axis; --axis) {
    inside = inside && Mirror(reader.size[axis]).holds_all(positions[axis]);
  }
  if (reader.first_axis == kZ) {
    (inside ? locate<true, false> : locate<true, true>)(reader, positions, places);
  } else {
    (inside ? locate<false, false> : locate<false, true>)(reader, positions, places);
  }
  return inside;
}

HWY_NOINLINE void label_copies(const Reader& reader, const Positions& positions, int count,
                               int32_t* HWY_RESTRICT labels) {
  HWY_ALIGN int32_t reflections[3][kBlock];
  if (reader.first_axis > kZ) std::fill_n(reflections[kZ], kBlock, 0);
  for (int axis = reader.first_axis; axis < 3; ++axis) {
    const Mirror mirror(reader.size[axis]);
    const float* HWY_RESTRICT along = positions[axis];
    for (int i = 0; i < kBlock; ++i) reflections[axis][i] = mirror.reflection(along[i]);
  }
  HWY_ALIGN uint8_t is_copy[kBlock];
  for (int i = 0; i < count; ++i) {
    const int32_t any = reflections[kZ][i] | reflections[kY][i] | reflections[kX][i];
    is_copy[i] = static_cast<uint8_t>(any != 0) & static_cast<uint8_t>(labels[i] > 0);
  }
  for (int i = 0; i < count;) {
    const auto* next = static_cast<const uint8_t*>(std::memchr(is_copy + i, 1, count - i));
    if (next == nullptr) return;
    i = static_cast<int>(next - is_copy);
    const int32_t label = labels[i];
    const auto [z, y, x] = Vec3{reflections[kZ][i], reflections[kY][i], reflections[kX][i]};
    const int32_t copy = reader.source.reflections->label_in({z, y, x}, label);
    while (i < count && labels[i] == label && reflections[kZ][i] == z && reflections[kY][i] == y &&
           reflections[kX][i] == x)
      labels[i++] = copy;
  }
}

template <class T>
HWY_NOINLINE void pick_labels(const T* stored, const Reader& reader, const Places& places,
                              int count, int32_t* HWY_RESTRICT labels) {
  stored += reader.first;
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) labels[i] = static_cast<int32_t>(stored[places.nearest[i]]);
  const SourceView coding = reader.source.label_coding();
  for (int i = 0; i < count; ++i) labels[i] = coding.patch_label(labels[i]);
  if (!reader.ignores_border) return;
  const int32_t padding = reader.padding_label;
  for (int i = 0; i < count; ++i) labels[i] = places.beyond[i] != 0 ? padding : labels[i];
}

HWY_INLINE float mix(float from, float to, float fraction) { return from + fraction * (to - from); }

// Interpolates between the pairs of neighbours in two rows, or in 3D in four.
template <int kRows, class T>
HWY_NOINLINE void blend(const T* pixels, const Reader& reader, const Places& places, int channel,
                        float* HWY_RESTRICT out) {
  const Vec3& shape = reader.source.shape;
  const uint64_t channels = reader.source.channels();
  const uint64_t right = reader.size[kX] > 1 ? channels : 0;
  const uint64_t down = reader.size[kY] > 1 ? shape[kX] * channels : 0;
  const uint64_t deeper = reader.size[kZ] > 1 ? flat_index(shape, 1, 0, 0) * channels : 0;
  const T* rows[kRows];
  for (int row = 0; row < kRows; ++row) {
    rows[row] = pixels + reader.first * channels + channel + row % 2 * down + row / 2 * deeper;
  }
  HWY_ALIGN T pairs[kRows][kBlock][2];
  if (right == 1) {
#pragma GCC unroll 4
    for (int i = 0; i < kBlock; ++i) {
      const uint64_t at = places.corners[i];
      for (int row = 0; row < kRows; ++row)
        std::memcpy(pairs[row][i], rows[row] + at, 2 * sizeof(T));
    }
  } else {
    for (int i = 0; i < kBlock; ++i) {
      const uint64_t at = places.corners[i] * channels;
      for (int row = 0; row < kRows; ++row) {
        pairs[row][i][0] = rows[row][at];
        pairs[row][i][1] = rows[row][at + right];
      }
    }
  }
  const Normalization normalization = reader.source.normalization[channel];
  for (int i = 0; i < kBlock; ++i) {
    const auto in_plane = [&](int row) HWY_ATTR {
      const float across = places.fractions[kX][i];
      return mix(mix(pairs[row][i][0], pairs[row][i][1], across),
                 mix(pairs[row + 1][i][0], pairs[row + 1][i][1], across), places.fractions[kY][i]);
    };
    float value = in_plane(0);
    if constexpr (kRows == 4) value = mix(value, in_plane(2), places.fractions[kZ][i]);
    out[i] = (value - normalization.offset) / normalization.range;
  }
}

void blend_channel(const Reader& reader, const Places& places, int channel, float* values) {
  std::visit(
      [&](auto* from) {
        reader.first_axis == kZ ? blend<4>(from, reader, places, channel, values)
                                : blend<2>(from, reader, places, channel, values);
      },
      reader.source.pixels);
}

// `centres` are the places of the positions themselves.
void read_filtered_block(const Reader& reader, std::span<const Warp::Tap> taps,
                         const Positions& positions, const Places& centres, int count,
                         float* image) {
  throw_if_cancelled();
  const ptrdiff_t channels = reader.source.channels();
  std::vector<float> sums(channels * kBlock);
  Reader mirrored = reader;
  mirrored.ignores_border = false;
  HWY_ALIGN float moved[3][kBlock];
  HWY_ALIGN float values[kBlock];
  Places places;
  const float weight = 1 / static_cast<float>(taps.size());
  for (const Warp::Tap& tap : taps) {
    for (int axis = reader.first_axis; axis < 3; ++axis) {
      for (int i = 0; i < kBlock; ++i) moved[axis][i] = positions[axis][i] + tap[axis];
    }
    locate(mirrored, {moved[kZ], moved[kY], moved[kX]}, places);
    for (ptrdiff_t channel = 0; channel < channels; ++channel) {
      blend_channel(reader, places, static_cast<int>(channel), values);
      for (int i = 0; i < kBlock; ++i) sums[channel * kBlock + i] += weight * values[i];
    }
  }
  for (ptrdiff_t channel = 0; channel < channels; ++channel) {
    for (ptrdiff_t i = 0; i < count; ++i)
      image[i * channels + channel] = centres.beyond[i] != 0 ? 0 : sums[channel * kBlock + i];
  }
}

void read_block(const Reader& reader, const Places& places, int count, float* image) {
  const ptrdiff_t channels = reader.source.channels();
  HWY_ALIGN float spare[kBlock];
  float* values = channels == 1 && count == kBlock ? image : spare;
  for (int channel = 0; channel < channels; ++channel) {
    blend_channel(reader, places, channel, values);
    if (reader.ignores_border) {
      for (int i = 0; i < kBlock; ++i) values[i] = places.beyond[i] != 0 ? 0 : values[i];
    }
    if (values == image) continue;
    for (ptrdiff_t i = 0; i < count; ++i) image[i * channels + channel] = values[i];
  }
}

void warp_rows(const SourceView& source, const Geometry& geometry, const Vec3& patch, int64_t begin,
               int64_t end, float* image, int32_t* labels, int32_t padding_label) {
  const Box box = geometry.footprint(patch, source.shape);
  const Geometry::Rows affine = geometry.rows(patch, box.lo);
  const Reader reader{source,
                      box.shape(),
                      flat_index(source.shape, box.lo[kZ], box.lo[kY], box.lo[kX]),
                      patch[kZ] == 1 && source.shape[kZ] == 1 ? kY : kZ,
                      geometry.border == Border::kIgnore,
                      padding_label};
  std::vector<FieldRows> fields(geometry.warp->displacements.begin(),
                                geometry.warp->displacements.end());

  const int width = patch[kX];
  const int64_t group = ceil_div(3 * kBlock, width);
  std::array<Buffer<float>, 3> positions;
  for (Buffer<float>& along : positions) along.assign(round_up<size_t>(group * width, kBlock), 0);
  Places places{};
  for (int64_t first = begin; first < end; first += group) {
    const int64_t rows = std::min(group, end - first);
    for (int64_t row = 0; row < rows; ++row) {
      const auto z = static_cast<int>((first + row) / patch[kY]);
      const auto y = static_cast<int>((first + row) % patch[kY]);
      const std::array along{&positions[kZ][row * width], &positions[kY][row * width],
                             &positions[kX][row * width]};
      for (int axis = reader.first_axis; axis < 3; ++axis) {
        const auto [by_z, by_y, by_x, start] = affine[axis];
        const float left = (start + by_z * static_cast<float>(z)) + by_y * static_cast<float>(y);
        for (int x = 0; x < width; ++x) along[axis][x] = left + by_x * static_cast<float>(x);
      }
      for (FieldRows& field : fields) {
        reader.first_axis == kZ ? field.add<3>(z, y, along)
                                : field.add<2>(z, y, {along[kY], along[kX]});
      }
    }
    for (int64_t done = 0; done < rows * width; done += kBlock) {
      const int64_t pixel = first * width + done;
      const Positions block{&positions[kZ][done], &positions[kY][done], &positions[kX][done]};
      const auto count = static_cast<int>(std::min<int64_t>(kBlock, rows * width - done));
      float* values = image + pixel * source.channels();
      const bool inside = locate(reader, block, places);
      std::visit([&](auto* from) { pick_labels(from, reader, places, count, labels + pixel); },
                 source.labels);
      if (geometry.warp->taps.empty()) {
        read_block(reader, places, count, values);
      } else {
        read_filtered_block(reader, geometry.warp->taps, block, places, count, values);
      }
      if (!inside && source.reflections) label_copies(reader, block, count, labels + pixel);
    }
  }
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(warp_rows);
void read_warped(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, std::span<float> image, std::span<int32_t> labels,
                 int32_t padding_label) {
  constexpr int64_t kPixelsPerTask = 1 << 16;
  const int64_t rows = int64_t{patch[kZ]} * patch[kY];
  pool.parallel_for(rows, 1 + kPixelsPerTask / patch[kX], [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(warp_rows)
    (source, geometry, patch, begin, end, image.data(), labels.data(), padding_label);
  });
}

}  // namespace starfeed::cpu
#endif

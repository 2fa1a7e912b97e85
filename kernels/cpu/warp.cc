// A group of rows passes through loops that each do one thing, so that all but the loads from the
// source are vectorised. Those are scalar: gathers are no faster, and would read beyond the array.
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/base/buffer.h"
#include "kernels/base/cancellation.h"
#include "kernels/cpu/prefetch.h"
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
  int64_t ahead = 0;  // From a corner to the pixel that a later row or plane shows in its place.
  uint32_t prefetch_phase = 0;

  // From a corner to its neighbour in row 0 to 3.
  int64_t offset_of(int row) const {
    return flat_index(source.shape, size[kZ] > 1 ? row / 2 : 0, size[kY] > 1 ? row % 2 : 0, 0);
  }
};

// The processor cannot foresee a slanted walk, and would wait for memory half of the time.
HWY_INLINE void prefetch_source(const void* first, uint64_t pixel_bytes, const Reader& reader,
                                const Places& places) {
  constexpr uint32_t kSpacing = 8;
  const uint64_t* corners = places.corners + reader.prefetch_phase % kSpacing;
  for (uint32_t i = 0; i < kBlock; i += kSpacing)
    prefetch(first, (reader.ahead + corners[i]) * pixel_bytes);
}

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
  prefetch_source(stored, sizeof(T), reader, places);
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) labels[i] = static_cast<int32_t>(stored[places.nearest[i]]);
  const SourceView coding = reader.source.label_coding();
  for (int i = 0; i < count; ++i) labels[i] = coding.patch_label(labels[i]);
  if (!reader.ignores_border) return;
  const int32_t padding = reader.padding_label;
  for (int i = 0; i < count; ++i) labels[i] = places.beyond[i] != 0 ? padding : labels[i];
}

HWY_INLINE float mix(float from, float to, float fraction) { return from + fraction * (to - from); }

// Between the pairs of neighbours in two rows, or in 3D in four.
template <int kRows, class Neighbour>
HWY_INLINE void interpolate(const Places& places, const Normalization normalization,
                            float* HWY_RESTRICT out, const Neighbour& neighbour) {
  for (int i = 0; i < kBlock; ++i) {
    const auto in_plane = [&](int row) HWY_ATTR {
      const float across = places.fractions[kX][i];
      return mix(mix(neighbour(row, 0, i), neighbour(row, 1, i), across),
                 mix(neighbour(row + 1, 0, i), neighbour(row + 1, 1, i), across),
                 places.fractions[kY][i]);
    };
    float value = in_plane(0);
    if constexpr (kRows == 4) value = mix(value, in_plane(2), places.fractions[kZ][i]);
    out[i] = (value - normalization.offset) / normalization.range;
  }
}

template <int kRows, class T>
HWY_NOINLINE void blend(const T* pixels, const Reader& reader, const Places& places, int channel,
                        float* HWY_RESTRICT out) {
  const uint64_t channels = reader.source.channels();
  const uint64_t right = reader.size[kX] > 1 ? channels : 0;
  const T* rows[kRows];
  for (int row = 0; row < kRows; ++row)
    rows[row] = pixels + (reader.first + reader.offset_of(row)) * channels + channel;
  if (channel == 0) prefetch_source(rows[0], channels * sizeof(T), reader, places);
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
  interpolate<kRows>(places, reader.source.normalization[channel], out,
                     [&](int row, int side, int i) HWY_ATTR { return pairs[row][i][side]; });
}

// The usual colour image. A pair of neighbours is two words that overlap: R G B r, and B r g b.
template <int kRows>
HWY_NOINLINE void blend_colours(const uint8_t* pixels, const Reader& reader, const Places& places,
                                float* HWY_RESTRICT out) {
  prefetch_source(pixels + 3 * reader.first, 3, reader, places);
  HWY_ALIGN uint32_t words[kRows][2][kBlock];
  for (int row = 0; row < kRows; ++row) {
    const uint8_t* first = pixels + 3 * (reader.first + reader.offset_of(row));
#pragma GCC unroll 4
    for (int i = 0; i < kBlock; ++i) {
      const uint8_t* pair = first + 3 * places.corners[i];
      std::memcpy(&words[row][0][i], pair, 4);
      std::memcpy(&words[row][1][i], pair + 2, 4);
    }
  }
  for (int channel = 0; channel < 3; ++channel, out += kBlock) {
    interpolate<kRows>(
        places, reader.source.normalization[channel], out, [&](int row, int side, int i) HWY_ATTR {
          return static_cast<int32_t>(words[row][side][i] >> 8 * (channel + side) & 255);
        });
  }
}

// `values` is [channel][kBlock].
void blend_channels(const Reader& reader, const Places& places, float* values) {
  const bool is_volume = reader.first_axis == kZ;
  const int channels = reader.source.channels();
  const auto* bytes = std::get_if<const uint8_t*>(&reader.source.pixels);
  if (bytes != nullptr && channels == 3 && reader.size[kX] > 1)
    return (is_volume ? blend_colours<4> : blend_colours<2>)(*bytes, reader, places, values);
  for (int channel = 0; channel < channels; ++channel, values += kBlock) {
    std::visit(
        [&](auto* from) {
          is_volume ? blend<4>(from, reader, places, channel, values)
                    : blend<2>(from, reader, places, channel, values);
        },
        reader.source.pixels);
  }
}

template <class T>
void pick_nearest(const T* pixels, const Reader& reader, const Places& places, float* values) {
  const uint64_t channels = reader.source.channels();
  for (uint64_t channel = 0; channel < channels; ++channel, values += kBlock) {
    const auto [offset, range] = reader.source.normalization[channel];
    for (int i = 0; i < kBlock; ++i) {
      const T stored = pixels[(reader.first + places.nearest[i]) * channels + channel];
      values[i] = (static_cast<float>(stored) - offset) / range;
    }
  }
}

// The mean over the taps.
void blend_filtered(const Reader& reader, std::span<const Warp::Tap> taps,
                    const Positions& positions, std::span<float> sums) {
  throw_if_cancelled();
  Reader mirrored = reader;
  mirrored.ignores_border = false;
  HWY_ALIGN float moved[3][kBlock];
  Buffer<float> values(sums.size());
  Places places;
  const float weight = 1 / static_cast<float>(taps.size());
  std::ranges::fill(sums, 0.0F);
  for (const Warp::Tap& tap : taps) {
    for (int axis = reader.first_axis; axis < 3; ++axis) {
      for (int i = 0; i < kBlock; ++i) moved[axis][i] = positions[axis][i] + tap[axis];
    }
    locate(mirrored, {moved[kZ], moved[kY], moved[kX]}, places);
    blend_channels(mirrored, places, values.data());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * values[i];
  }
}

class WarpReader {
 public:
  WarpReader(const SourceView& source, const Geometry& geometry, const Vec3& patch,
             int32_t padding_label, const Box& box)
      : warp_(*geometry.warp),
        affine_(geometry.rows(patch, box.lo)),
        reader_{source,
                box.shape(),
                flat_index(source.shape, box.lo[kZ], box.lo[kY], box.lo[kX]),
                patch[kZ] == 1 && source.shape[kZ] == 1 ? kY : kZ,
                geometry.border == Border::kIgnore,
                padding_label},
        fields_(warp_.displacements.begin(), warp_.displacements.end()),
        group_(std::min(kBlock / std::gcd(kBlock, patch[kX]), Strip::kRows)),
        values_(size_t{kBlock} * source.channels()) {
    for (Buffer<float>& along : positions_)
      along.assign(round_up<size_t>(size_t{1} * group_ * patch[kX], kBlock), 0);
    const int along = patch[kZ] > 1 ? kZ : kY;
    const float steps = along == kZ ? 2 : 24;
    const auto way = [&](int axis) {
      return static_cast<int>(std::clamp(std::round(steps * affine_[axis][along]), -1e3F, 1e3F));
    };
    reader_.ahead = flat_index(source.shape, way(kZ), way(kY), way(kX));
  }

  void operator()(const Strip& strip) {
    for (int row = 0; row < strip.rows; row += group_) {
      const int rows = std::min(group_, strip.rows - row);
      find_positions(strip.z, strip.top + row, rows, strip.width);
      const int64_t size = int64_t{rows} * strip.width;
      for (int64_t done = 0; done < size; done += kBlock) {
        read_block({&positions_[kZ][done], &positions_[kY][done], &positions_[kX][done]},
                   static_cast<int>(std::min<int64_t>(kBlock, size - done)), strip,
                   int64_t{row} * strip.width + done);
      }
    }
  }

 private:
  void find_positions(int z, int top, int rows, int width) {
    for (int y = top; y < top + rows; ++y) {
      const int64_t first = int64_t{y - top} * width;
      const std::array along{&positions_[kZ][first], &positions_[kY][first],
                             &positions_[kX][first]};
      for (int axis = reader_.first_axis; axis < 3; ++axis) {
        const auto [by_z, by_y, by_x, start] = affine_[axis];
        const float left = (start + by_z * static_cast<float>(z)) + by_y * static_cast<float>(y);
        for (int x = 0; x < width; ++x) along[axis][x] = left + by_x * static_cast<float>(x);
      }
      for (FieldRows& field : fields_) {
        reader_.first_axis == kZ ? field.add<3>(z, y, along)
                                 : field.add<2>(z, y, {along[kY], along[kX]});
      }
    }
  }

  void read_block(const Positions& block, int count, const Strip& strip, int64_t pixel) {
    const SourceView& source = reader_.source;
    const bool inside = locate(reader_, block, places_);
    reader_.prefetch_phase += 3;
    int32_t* labels = strip.labels + pixel;
    prefetch_output(labels, kBlock);
    std::visit([&](auto* from) { pick_labels(from, reader_, places_, count, labels); },
               source.labels);
    if (!inside && source.reflections) label_copies(reader_, block, count, labels);
    if (warp_.is_nearest) {
      std::visit([&](auto* from) { pick_nearest(from, reader_, places_, values_.data()); },
                 source.pixels);
    } else if (warp_.taps.empty()) {
      blend_channels(reader_, places_, values_.data());
    } else {
      blend_filtered(reader_, warp_.taps, block, values_);
    }
    for (int channel = 0; channel < source.channels(); ++channel) {
      const float* HWY_RESTRICT from = &values_[size_t{kBlock} * channel];
      float* HWY_RESTRICT to = strip.channel(channel) + pixel;
      prefetch_output(to, kBlock);
      for (int i = 0; i < count; ++i) {
        const float value = from[i];
        to[i] = places_.beyond[i] != 0 ? 0 : value;
      }
    }
  }

  const Warp& warp_;
  Geometry::Rows affine_;
  Reader reader_;
  std::vector<FieldRows> fields_;
  int group_;  // The fewest rows that fill whole blocks.
  std::array<Buffer<float>, 3> positions_;
  Buffer<float> values_;
  Places places_{};
};

StripReader warp_reader(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                        int32_t padding_label) {
  return WarpReader(source, geometry, patch, padding_label,
                    geometry.footprint(patch, source.shape));
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(warp_reader);
StripReader warp_reader(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                        int32_t padding_label) {
  return HWY_DYNAMIC_DISPATCH(warp_reader)(source, geometry, patch, padding_label);
}

}  // namespace starfeed::cpu
#endif

#include "kernels/cpu/window.h"

#include <algorithm>
#include <vector>

#include "kernels/base/buffer.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/window.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/base/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Most loops here are plain enough for the compiler to vectorise for each target.

// Where the pixels along one axis of the patch lie in the source.
struct AxisMap {
  std::vector<int64_t> offsets;  // In pixels. Valid beyond the border too.
  std::vector<int> reflections;
  int begin = 0;  // Pixels outside [begin, end) are ignored.
  int end = 0;
  int64_t stride = 0;  // Between offsets, if it is even; otherwise 0.

  bool shows(int pixel) const { return pixel >= begin && pixel < end; }
};

AxisMap map_axis(const Vec3& shape, const Geometry& geometry, int axis, int length) {
  const int along = geometry.source_axis[axis];
  const bool reversed = geometry.reversed[axis];
  const int origin = geometry.origin[along];
  const Vec3 unit{along == kZ ? 1 : 0, along == kY ? 1 : 0, along == kX ? 1 : 0};
  const int64_t stride = flat_index(shape, unit[kZ], unit[kY], unit[kX]);

  AxisMap map{std::vector<int64_t>(length), std::vector<int>(length), 0, length, 0};
  for (int i = 0; i < length; ++i) {
    const int position = origin + (reversed ? length - 1 - i : i);
    map.offsets[i] = mirror(position, shape[along]) * stride;
    map.reflections[i] = reflection_at(position, shape[along]);
  }
  const int before = std::clamp(-origin, 0, length);
  const int after = std::clamp(origin + length - shape[along], 0, length);
  if (before == 0 && after == 0) map.stride = reversed ? -stride : stride;
  if (geometry.border == Border::kIgnore) {
    map.begin = reversed ? after : before;
    map.end = length - (reversed ? before : after);
  }
  return map;
}

// Returns the row's stored values in the patch's order, in `buffer` unless they already are.
template <class T>
HWY_INLINE const T* line_up(const T* HWY_RESTRICT row, const AxisMap& columns, ptrdiff_t channels,
                            T* HWY_RESTRICT buffer) {
  const int64_t* offsets = columns.offsets.data();
  const auto width = static_cast<ptrdiff_t>(columns.offsets.size());
  if (columns.stride == 1) return row + offsets[0] * channels;
  if (channels == 1 && columns.stride == -1) {
    const T* last = row + offsets[0];
    for (ptrdiff_t x = 0; x < width; ++x) buffer[x] = last[-x];
  } else if (channels == 1) {
    for (ptrdiff_t x = 0; x < width; ++x) buffer[x] = row[offsets[x]];
  } else {
    for (ptrdiff_t x = 0; x < width; ++x) {
      const T* pixel = row + offsets[x] * channels;
      for (ptrdiff_t c = 0; c < channels; ++c) buffer[x * channels + c] = pixel[c];
    }
  }
  return buffer;
}

// After a quarter turn, a patch's rows are the source's columns. Reading a band of them at once
// takes a whole stretch from each cache line, where one row would take a single value.
constexpr ptrdiff_t kBand = 16;

// Writes the band as [row][x]. `first` is its lowest address in the patch's first column.
template <class T>
HWY_INLINE void read_band(const T* first, const AxisMap& columns, T* HWY_RESTRICT band) {
  const auto width = static_cast<ptrdiff_t>(columns.offsets.size());
  ptrdiff_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<T> d;
  constexpr ptrdiff_t kSide = hn::MaxLanes(d);
  for (; x + kSide <= width; x += kSide) {
    for (ptrdiff_t row = 0; row < kBand; row += kSide) {
      hn::Vec<decltype(d)> square[kSide];
      for (int i = 0; i < kSide; ++i)
        square[i] = hn::LoadU(d, first + columns.offsets[x + i] + row);
      starfeed::HWY_NAMESPACE::transpose_squares(d, square);
      for (int i = 0; i < kSide; ++i) hn::StoreU(square[i], d, band + (row + i) * width + x);
    }
  }
#endif
  for (; x < width; ++x) {
    for (ptrdiff_t row = 0; row < kBand; ++row)
      band[row * width + x] = first[columns.offsets[x] + row];
  }
}

// Fills the patch's rows [begin, end) with convert(stored row, output row, count).
template <class Stored, class Out, class Convert>
HWY_INLINE void read_rows(const Stored* source, const std::array<AxisMap, 3>& maps,
                          ptrdiff_t channels, int64_t begin, int64_t end, Out ignored, Out* patch,
                          const Convert& convert) {
  const AxisMap& columns = maps[kX];
  const int64_t height = std::ssize(maps[kY].offsets);
  const ptrdiff_t count = std::ssize(columns.offsets) * channels;
  const int64_t down = maps[kY].stride;
  const bool turned = channels == 1 && std::abs(down) == 1;
  Buffer<Stored> buffer(count * (turned ? kBand : 1));
  const auto write_row = [&](const Stored* stored, int64_t row) HWY_ATTR {
    Out* out = patch + row * count;
    convert(stored, out, count);
    std::fill(out, out + columns.begin * channels, ignored);
    std::fill(out + columns.end * channels, out + count, ignored);
  };
  for (int64_t row = begin; row < end;) {
    const auto z = static_cast<int>(row / height);
    const auto y = static_cast<int>(row % height);
    const Stored* from = source + (maps[kZ].offsets[z] + maps[kY].offsets[y]) * channels;
    if (!maps[kZ].shows(z) || !maps[kY].shows(y)) {
      std::fill_n(patch + row++ * count, count, ignored);
    } else if (turned && std::min(height - y, end - row) >= kBand) {
      read_band(down > 0 ? from : from - (kBand - 1), columns, buffer.data());
      for (ptrdiff_t i = 0; i < kBand; ++i) {
        write_row(&buffer[(down > 0 ? i : kBand - 1 - i) * count], row++);
      }
    } else {
      write_row(line_up(from, columns, channels, buffer.data()), row++);
    }
  }
}

template <class T>
HWY_NOINLINE void read_image(const T* pixels, const SourceView& source,
                             const std::array<AxisMap, 3>& maps, int64_t begin, int64_t end,
                             float* image) {
  std::vector<float> offsets(maps[kX].offsets.size() * source.channels());
  std::vector<float> ranges(offsets.size());
  for (size_t i = 0; i < offsets.size();) {
    for (const Normalization& channel : source.normalization) {
      offsets[i] = channel.offset;
      ranges[i++] = channel.range;
    }
  }
  read_rows(pixels, maps, source.channels(), begin, end, 0.0F, image,
            [&](const T* HWY_RESTRICT from, float* HWY_RESTRICT to, ptrdiff_t count) HWY_ATTR {
              for (ptrdiff_t i = 0; i < count; ++i) {
                to[i] = (static_cast<float>(from[i]) - offsets[i]) / ranges[i];
              }
            });
}

template <class T>
HWY_NOINLINE void read_labels(const T* stored, const SourceView& source,
                              const std::array<AxisMap, 3>& maps, int64_t begin, int64_t end,
                              int32_t* labels, int32_t padding_label) {
  const SourceView coding = source.label_coding();
  read_rows(stored, maps, 1, begin, end, padding_label, labels,
            [coding](const T* HWY_RESTRICT from, int32_t* HWY_RESTRICT to, ptrdiff_t count)
                HWY_ATTR {
                  for (ptrdiff_t i = 0; i < count; ++i) to[i] = coding.patch_label(from[i]);
                });
}

void label_copies(const Reflections& reflections, const std::array<AxisMap, 3>& maps,
                  const Vec3& source_axis, int64_t begin, int64_t end, int32_t* labels) {
  const int64_t height = std::ssize(maps[kY].offsets);
  const std::vector<int>& columns = maps[kX].reflections;
  for (int64_t row = begin; row < end; ++row) {
    Vec3 reflection{};
    reflection[source_axis[kZ]] = maps[kZ].reflections[row / height];
    reflection[source_axis[kY]] = maps[kY].reflections[row % height];
    int32_t* first = labels + row * std::ssize(columns);
    for (auto column = columns.begin(); column != columns.end();) {
      const int along_x = reflection[source_axis[kX]] = *column;
      const auto next =
          std::partition_point(column, columns.end(), [&](int n) { return n == along_x; });
      int32_t* const last = first + (next - column);
      while (reflection != Vec3{} && first != last) {
        const int32_t label = *first;
        int32_t* after = std::find_if(first, last, [&](int32_t other) { return other != label; });
        if (label > 0) std::fill(first, after, reflections.label_in(reflection, label));
        first = after;
      }
      first = last;
      column = next;
    }
  }
}

void read_window(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, float* image, int32_t* labels, int32_t padding_label) {
  std::array<AxisMap, 3> maps;
  for (int axis = 0; axis < 3; ++axis) {
    maps[axis] = map_axis(source.shape, geometry, axis, patch[axis]);
  }
  constexpr int64_t kPixelsPerTask = 1 << 18;
  const int64_t rows = int64_t{patch[kZ]} * patch[kY];
  pool.parallel_for(rows, 1 + kPixelsPerTask / patch[kX], [&](int64_t begin, int64_t end) {
    std::visit([&](auto* from) { read_image(from, source, maps, begin, end, image); },
               source.pixels);
    std::visit(
        [&](auto* from) { read_labels(from, source, maps, begin, end, labels, padding_label); },
        source.labels);
    if (source.reflections)
      label_copies(*source.reflections, maps, geometry.source_axis, begin, end, labels);
  });
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(read_window);
void read_window(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, std::span<float> image, std::span<int32_t> labels,
                 int32_t padding_label) {
  if (geometry.warp)
    return read_warped(source, geometry, patch, pool, image, labels, padding_label);
  HWY_DYNAMIC_DISPATCH(read_window)
  (source, geometry, patch, pool, image.data(), labels.data(), padding_label);
}

}  // namespace starfeed::cpu
#endif

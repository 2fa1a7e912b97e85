#include "kernels/cpu/window.h"

#include <algorithm>
#include <vector>

#include "kernels/base/buffer.h"
#include "kernels/cpu/prefetch.h"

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

// Returns one channel of the row in the patch's order. `buffer` has room for two rows.
template <class T>
HWY_INLINE const T* line_up(const T* row, const AxisMap& columns, ptrdiff_t channels,
                            T* HWY_RESTRICT buffer) {
  const int64_t* offsets = columns.offsets.data();
  const auto width = static_cast<ptrdiff_t>(columns.offsets.size());
  if (std::abs(columns.stride) != 1 || (channels != 1 && channels != 3)) {
    for (ptrdiff_t x = 0; x < width; ++x) buffer[x] = row[offsets[x] * channels];
    return buffer;
  }
  const T* first = row + std::min(offsets[0], offsets[width - 1]) * channels;
  if (channels == 3) {
    for (ptrdiff_t x = 0; x < width; ++x) buffer[width + x] = first[3 * x];
    first = buffer + width;
  }
  if (columns.stride == 1) return first;
  for (ptrdiff_t x = 0; x < width; ++x) buffer[x] = first[width - 1 - x];
  return buffer;
}

// After a quarter turn, a patch's rows are the source's columns. Reading a strip of them at once
// takes a whole stretch from each cache line, where one row would take a single value.
// Writes it as [row][channel][x]. `first` is its lowest address in the patch's first column.
template <class T>
HWY_INLINE void read_turned(const T* first, const AxisMap& columns, ptrdiff_t channels,
                            T* HWY_RESTRICT out) {
  const auto width = static_cast<ptrdiff_t>(columns.offsets.size());
  const ptrdiff_t lines = Strip::kRows * channels;
  ptrdiff_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<T> d;
  constexpr ptrdiff_t kSide = hn::MaxLanes(d);
  for (; x + kSide <= width; x += kSide) {
    for (ptrdiff_t line = 0; line < lines; line += kSide) {
      hn::Vec<decltype(d)> square[kSide];
      for (int i = 0; i < kSide; ++i)
        square[i] = hn::LoadU(d, first + columns.offsets[x + i] * channels + line);
      starfeed::HWY_NAMESPACE::transpose_squares(d, square);
      for (int i = 0; i < kSide; ++i) hn::StoreU(square[i], d, out + (line + i) * width + x);
    }
  }
#endif
  for (; x < width; ++x) {
    for (ptrdiff_t line = 0; line < lines; ++line)
      out[line * width + x] = first[columns.offsets[x] * channels + line];
  }
}

// A row's share of what a later strip reads. `down` leads to the patch's next row in the source.
template <class T>
HWY_INLINE void prefetch_source(const T* source_row, const AxisMap& columns, int64_t channels,
                                int64_t down, size_t row) {
  const std::vector<int64_t>& offsets = columns.offsets;
  const uint64_t pixel = channels * sizeof(T);
  if (std::abs(down) != 1) {
    const int64_t first = std::min(offsets.front(), offsets.back()) + Strip::kRows * down;
    return prefetch(source_row, first * pixel, (offsets.size() + 1) * pixel);
  }
  for (size_t x = row; x < offsets.size(); x += Strip::kRows)
    prefetch(source_row, offsets[x] * pixel + down * kCacheLine);
}

// Fills the strip's rows in `out` with convert_for(channel)(stored value).
template <class Stored, class Out, class Convert>
HWY_NOINLINE void read_rows(const Stored* source, const std::array<AxisMap, 3>& maps,
                            ptrdiff_t channels, const Strip& strip, Out ignored, Out* out,
                            const Convert& convert_for) {
  const AxisMap& columns = maps[kX];
  const ptrdiff_t width = strip.width;
  const int64_t down = maps[kY].stride;
  const bool turned = std::abs(down) == 1 && strip.rows == Strip::kRows;
  const auto source_row = [&](int row) {
    return source + (maps[kZ].offsets[strip.z] + maps[kY].offsets[strip.top + row]) * channels;
  };
  Buffer<Stored> buffer(width * (turned ? Strip::kRows * channels : 2));
  if (turned) read_turned(source_row(down > 0 ? 0 : strip.rows - 1), columns, channels, &buffer[0]);
  for (int channel = 0; channel < channels; ++channel) {
    const auto convert = convert_for(channel);
    for (int row = 0; row < strip.rows; ++row) {
      const ptrdiff_t line = (down > 0 ? row : strip.rows - 1 - row) * channels + channel;
      const Stored* HWY_RESTRICT from =
          turned ? &buffer[line * width]
                 : line_up(source_row(row) + channel, columns, channels, buffer.data());
      Out* HWY_RESTRICT to = out + channel * strip.channel_stride + row * width;
      if (channel == 0) prefetch_source(source_row(row), columns, channels, down, row);
      prefetch_output(to, width);
      for (ptrdiff_t x = 0; x < width; ++x) to[x] = convert(from[x]);
      const bool shows = maps[kZ].shows(strip.z) && maps[kY].shows(strip.top + row);
      std::fill(to, to + (shows ? columns.begin : width), ignored);
      std::fill(to + columns.end, to + width, ignored);
    }
  }
}

void label_copies(const Reflections& reflections, const std::array<AxisMap, 3>& maps,
                  const Vec3& source_axis, const Strip& strip) {
  const std::vector<int>& columns = maps[kX].reflections;
  for (int row = 0; row < strip.rows; ++row) {
    Vec3 reflection{};
    reflection[source_axis[kZ]] = maps[kZ].reflections[strip.z];
    reflection[source_axis[kY]] = maps[kY].reflections[strip.top + row];
    int32_t* first = strip.labels + row * std::ssize(columns);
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

StripReader window_reader(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                          int32_t padding_label) {
  std::array<AxisMap, 3> maps;
  for (int axis = 0; axis < 3; ++axis)
    maps[axis] = map_axis(source.shape, geometry, axis, patch[axis]);
  const auto normalize = [&source](int channel) HWY_ATTR {
    return [by = source.normalization[channel]](float value)
               HWY_ATTR { return (value - by.offset) / by.range; };
  };
  const auto decode = [&source](int /*channel*/) HWY_ATTR {
    return [coding = source.label_coding()](uint32_t code)
               HWY_ATTR { return coding.patch_label(code); };
  };
  return [=, &source, &geometry, maps = std::move(maps)](const Strip& strip) {
    std::visit(
        [&](auto* from) {
          read_rows(from, maps, source.channels(), strip, 0.0F, strip.values, normalize);
        },
        source.pixels);
    std::visit(
        [&](auto* from) { read_rows(from, maps, 1, strip, padding_label, strip.labels, decode); },
        source.labels);
    if (source.reflections) label_copies(*source.reflections, maps, geometry.source_axis, strip);
  };
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(window_reader);
StripReader window_reader(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                          int32_t padding_label) {
  return HWY_DYNAMIC_DISPATCH(window_reader)(source, geometry, patch, padding_label);
}

}  // namespace starfeed::cpu
#endif

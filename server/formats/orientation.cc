#include "server/formats/orientation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace starfeed {
namespace {

// What an axis of the result shows.
struct AxisSource {
  size_t axis;
  bool is_reversed;
};

// `sources` is for the axes from `first` on. The names stay in their places.
void rearrange(RawArray& array, size_t first, std::span<const AxisSource> sources) {
  const Index shape = shape_of(array);
  const Index strides = strides_of(shape);
  Index steps = strides;
  int64_t start = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto [axis, is_reversed] = sources[i];
    array.axes[first + i].size = static_cast<int>(shape[axis]);
    steps[first + i] = is_reversed ? -strides[axis] : strides[axis];
    if (is_reversed) start += (shape[axis] - 1) * strides[axis];
  }
  if (steps == strides || array.bytes().empty()) return;
  const Index limits = shape_of(array);
  std::visit(
      [&]<class Values>(Values& values) {
        Values moved(values.size());
        Index at(limits.size());
        for (auto& value : moved) {
          value = values[std::inner_product(at.begin(), at.end(), steps.begin(), start)];
          advance(at, limits);
        }
        values = std::move(moved);
      },
      array.values);
}

using SpaceVector = Affine::value_type;

double length_of(const SpaceVector& v) { return std::hypot(v[0], v[1], v[2]); }

double cosine_of(const SpaceVector& a, const SpaceVector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / length_of(a) / length_of(b);
}

}  // namespace

int exif_orientation_of(std::span<const uint8_t> exif) {
  constexpr size_t kTag = 0x0112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i)
      value = value << 8 | exif[at + (exif[0] == 'M' ? i : bytes - 1 - i)];
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

void turn_as_shown(RawArray& image) {
  const int tag = std::exchange(image.exif_orientation, 1);
  if (tag == 1) return;
  const AxisSource y{0, tag == 3 || tag == 4 || tag == 6 || tag == 7};
  const AxisSource x{1, tag == 2 || tag == 3 || tag == 7 || tag == 8};
  rearrange(image, 0, tag < 5 ? std::array{y, x} : std::array{x, y});
}

bool align_with(const RawArray& image, RawArray& mask, bool may_swap_axes) {
  constexpr double kParallel = 0.999;
  if (!image.affine || !mask.affine) return true;
  const Affine& to = *image.affine;
  const Affine& from = *mask.affine;
  const size_t x_axis = std::ranges::find(mask.axes, 'X', &Axis::name) - mask.axes.begin();
  const size_t count = std::min<size_t>(x_axis + 1, 3);
  std::vector<AxisSource> sources;  // From Z to X.
  SpaceVector offset{};             // Of the first voxels, once the mask is aligned.
  for (size_t k = 0; k < 3; ++k) offset[k] = from[3][k] - to[3][k];
  for (size_t i = count; i-- > 0;) {
    for (size_t j = 0; j < count; ++j) {
      const double cosine = cosine_of(to[i], from[j]);
      if (!(std::abs(cosine) > kParallel) || (i != j && !may_swap_axes)) continue;
      sources.push_back({x_axis - j, cosine < 0});
      for (size_t k = 0; k < 3 && cosine < 0; ++k)
        offset[k] += (mask.axes[x_axis - j].size - 1) * from[j][k];
    }
  }
  const auto is_once = [&](const AxisSource& source) {
    return std::ranges::count(sources, source.axis, &AxisSource::axis) == 1;
  };
  if (sources.size() == count && std::ranges::all_of(sources, is_once) &&
      length_of(offset) < std::min(length_of(to[0]), length_of(to[1])) / 2) {
    rearrange(mask, x_axis + 1 - count, sources);
    return true;
  }
  // A program that saves a bare array leaves it at the origin.
  return length_of(from[3]) == 0 || length_of(to[3]) == 0;
}

}  // namespace starfeed

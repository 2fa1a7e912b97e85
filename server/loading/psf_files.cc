#include "server/loading/psf_files.h"

#include <cmath>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

constexpr int kLongestSide = 257;

Vec3 shape_of(const std::string& file, std::vector<Axis> axes, int dimensions) {
  std::erase_if(axes, [](const Axis& axis) {
    return axis.size == 1 && axis.name != 'Y' && axis.name != 'X';
  });
  std::vector<int> sizes;
  bool spatial = true;
  for (const Axis& axis : axes) {
    // tifffile takes the first of three unnamed axes for colour planes if it has 3 or 4.
    const bool is_depth = axis.name == Axis::kSamples && sizes.empty();
    const char expected = axes.size() - sizes.size() > 2   ? 'Z'
                          : sizes.size() + 1 < axes.size() ? 'Y'
                                                           : 'X';
    spatial = spatial && (axis.name == expected || axis.name == Axis::kUnnamed || is_depth);
    sizes.push_back(axis.size);
  }
  if (!spatial || std::ssize(sizes) > dimensions) {
    throw DataError(
        "{} ({}) is not a point-spread function for {}D patches: save it as one grey {}.", file,
        format_shape(sizes), dimensions, dimensions == 2 ? "plane" : "ZYX stack");
  }
  Vec3 shape{1, 1, 1};
  std::copy_backward(sizes.begin(), sizes.end(), shape.end());
  if (*std::max_element(shape.begin(), shape.end()) > kLongestSide) {
    throw DataError(
        "{} is {}, but a point-spread function has at most {} pixels a side: crop it around its "
        "centre.",
        file, format_shape(sizes), kLongestSide);
  }
  return shape;
}

// An even side gets one more pixel, of weight 0, so that pixel n / 2 is the centre.
template <class T>
DenseKernel make_kernel(const std::string& file, const Buffer<T>& values, const Vec3& shape) {
  double sum = 0;
  double magnitude = 0;
  for (const T value : values) {
    sum += static_cast<double>(value);
    magnitude += std::abs(static_cast<double>(value));
  }
  if (!(std::isfinite(magnitude) && sum > magnitude / 10)) {
    throw DataError(
        "{} is empty, largely negative or not finite: a point-spread function is a "
        "bright spot on a background of 0.",
        file);
  }
  DenseKernel kernel{{shape[kZ] | 1, shape[kY] | 1, shape[kX] | 1}, {}};
  kernel.weights.resize(volume(kernel.shape));
  std::array<double, 3> offset{};
  const T* next = values.data();
  for (int z = 0; z < shape[kZ]; ++z) {
    for (int y = 0; y < shape[kY]; ++y) {
      for (int x = 0; x < shape[kX]; ++x) {
        const double weight = static_cast<double>(*next++) / sum;
        kernel.weights[flat_index(kernel.shape, z, y, x)] = static_cast<float>(weight);
        for (int axis = 0; axis < 3; ++axis)
          offset[axis] += weight * (Vec3{z, y, x}[axis] - kernel.radius()[axis]);
      }
    }
  }
  if (const double off = std::hypot(offset[kZ], offset[kY], offset[kX]); off > 1) {
    throw DataError(
        "{} is off centre by {:.1f} pixels, and would move images against their labels by as "
        "much: crop it around its centre.",
        file, off);
  }
  return kernel;
}

}  // namespace

PsfFiles load_psfs(const DataConfig& config, int dimensions) {
  PsfFiles psfs;
  for (const auto& [name, pattern] : config.psfs) {
    const std::string file = pattern.path();
    if (!path_exists(Location(file).container)) {
      throw DataError("{} does not exist: correct {}.", file, pattern.key);
    }
    const RawArray array = read_array(file);
    const Vec3 shape = shape_of(file, array.axes, dimensions);
    psfs[name] = std::make_shared<const DenseKernel>(std::visit(
        [&](const auto& values) { return make_kernel(file, values, shape); }, array.values));
  }
  return psfs;
}

}  // namespace starfeed

#include "server/image/image_parts.h"

#include <xxhash.h>

#include <map>

#include "kernels/plan/low_pass.h"
#include "server/common/text.h"

namespace starfeed {
namespace {

// For each new pixel along one axis: the frame's pixels that it mixes, with their weights.
using Weights = std::vector<std::vector<std::pair<int, float>>>;

double step_of(const ImagePart& part, int axis) {
  return static_cast<double>(part.box.shape()[axis]) / part.shape[axis];
}

// The client's `prepare` does the same.
Weights weights_along(const ImagePart& part, int axis, int size) {
  const double step = step_of(part, axis);
  const std::vector<double> offsets = low_pass_offsets(step, INT32_MAX);
  Weights all(part.shape[axis]);
  for (int i = 0; i < part.shape[axis]; ++i) {
    std::map<int, double> sums;
    for (const double offset : offsets) {
      const double position = part.box.lo[axis] + (i + 0.5) * step - 0.5 + offset;
      const double before = std::floor(position);
      sums[mirror(static_cast<int>(before), size)] += 1 - (position - before);
      sums[mirror(static_cast<int>(before) + 1, size)] += position - before;
    }
    for (const auto& [pixel, sum] : sums) {
      if (sum > 0) all[i].emplace_back(pixel, sum / static_cast<double>(offsets.size()));
    }
  }
  return all;
}

template <class T>
Buffer<float> resampled(const Buffer<T>& values, const Vec3& shape, int64_t channels,
                        const ImagePart& part) {
  const Weights columns = weights_along(part, kX, shape[kX]);
  const Weights rows = weights_along(part, kY, shape[kY]);
  Buffer<float> result;
  result.assign(volume(part.shape) * channels, 0);
  float* next = result.data();
  std::vector<float> mixed(shape[kX] * channels);
  for (const auto& plane : weights_along(part, kZ, shape[kZ])) {
    for (const auto& row : rows) {
      std::fill(mixed.begin(), mixed.end(), 0);
      for (const auto& [z, by_z] : plane) {
        for (const auto& [y, by_y] : row) {
          const T* from = &values[flat_index(shape, z, y, 0) * channels];
          const float weight = by_z * by_y;
          for (size_t i = 0; i < mixed.size(); ++i)
            mixed[i] += weight * static_cast<float>(from[i]);
        }
      }
      for (const auto& column : columns) {
        for (const auto& [x, weight] : column) {
          for (int64_t c = 0; c < channels; ++c) next[c] += weight * mixed[x * channels + c];
        }
        next += channels;
      }
    }
  }
  return result;
}

template <class T>
Buffer<T> nearest(const Buffer<T>& values, const Vec3& shape, int64_t channels,
                  const ImagePart& part) {
  std::array<std::vector<int>, 3> from;
  for (int axis = 0; axis < 3; ++axis) {
    for (int i = 0; i < part.shape[axis]; ++i)
      from[axis].push_back(part.box.lo[axis] + static_cast<int>((i + 0.5) * step_of(part, axis)));
  }
  Buffer<T> result(volume(part.shape) * channels);
  T* next = result.data();
  for_each_pixel({{}, part.shape}, [&](const Vec3& at) {
    const int64_t pixel = flat_index(shape, from[kZ][at[kZ]], from[kY][at[kY]], from[kX][at[kX]]);
    for (int64_t c = 0; c < channels; ++c) *next++ = values[pixel * channels + c];
  });
  return result;
}

}  // namespace

SourceImage make_part(const std::string& name, const Pixels& pixels, const Mask& mask,
                      const ObjectClasses& classes, const ImagePart& part, int dimensions,
                      bool is_nearest) {
  const int64_t channels = std::ssize(pixels.normalization);
  Pixels part_pixels{{}, pixels.normalization, pixels.largest};
  part_pixels.is_remote = pixels.is_remote;
  if (pixels.sample_hash)
    part_pixels.sample_hash = XXH3_64bits_withSeed(&part.box, sizeof part.box, *pixels.sample_hash);
  std::visit(
      [&](const auto& values) {
        if (pixels.is_remote) {
          part_pixels.values = values;
        } else if (is_nearest || part.shape == part.box.shape()) {
          part_pixels.values = nearest(values, mask.shape, channels, part);
        } else {
          part_pixels.values = resampled(values, mask.shape, channels, part);
        }
      },
      pixels.values);

  // The frame's codes stand in for ids, so that the part has only its own objects.
  Mask part_mask = encode_mask(
      name,
      std::visit([&](const auto& codes) { return RawValues(nearest(codes, mask.shape, 1, part)); },
                 mask.codes),
      AxisLayout::plain(part.shape, 1), mask.ignore_code());
  ObjectClasses part_classes{classes.file, {}};
  for (int64_t& id : part_mask.ids) {
    if (!classes.by_code.empty()) part_classes.by_code.push_back(classes.by_code[id]);
    id = mask.ids[id];
  }
  const int lost = mask.object_count() - part_mask.object_count();
  if (lost > 0 && part.box.shape() == mask.shape) {
    part_mask.warnings.push_back(
        name + " loses " + count_of(lost, "object") +
        " in resampling: raise data.diameter, or lower data.pixel_size, if they matter");
  }

  SourceImage image = make_source(name, std::move(part_pixels), std::move(part_mask),
                                  std::move(part_classes), dimensions);
  for (int axis = 0; axis < 3; ++axis)
    image.origin[axis] = static_cast<int>(std::lround(part.box.lo[axis] / step_of(part, axis)));
  return image;
}

}  // namespace starfeed

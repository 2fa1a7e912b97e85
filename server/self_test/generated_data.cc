#include "server/self_test/generated_data.h"

#include <algorithm>
#include <numeric>

#include "server/augment/random.h"
#include "server/image/holes.h"

namespace starfeed {
namespace {

void paint_ellipsoid(const GeneratedData& spec, int32_t id, Random& random,
                     Buffer<int32_t>& labels) {
  std::array<double, 3> centre{};
  std::array<double, 3> radius{};
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    centre[axis] = static_cast<double>(random.below(spec.shape[axis]));
    radius[axis] = spec.radius[axis] * random.uniform(0.6, 1.3);
    box.lo[axis] = static_cast<int>(centre[axis] - radius[axis]);
    box.hi[axis] = static_cast<int>(centre[axis] + radius[axis]) + 1;
  }
  box = box.intersect({{}, spec.shape});
  const auto square = [&](int axis, int position) {
    const double part = (position - centre[axis]) / radius[axis];
    return part * part;
  };
  for_each_pixel(box, [&](const Vec3& at) {
    const auto [z, y, x] = at;
    const double depth = square(kZ, z) + square(kY, y) + square(kX, x);
    if (depth < 1)
      labels[flat_index(spec.shape, z, y, x)] = spec.with_holes && depth < 0.2 ? 0 : id;
  });
}

SourceImage generate_source(const GeneratedData& spec, int number) {
  Random random(0, Split::kTrain, number, 0);
  Buffer<int32_t> labels(volume(spec.shape));
  std::fill(labels.begin(), labels.end(), 0);
  if (spec.objects == 0) std::iota(labels.begin(), labels.end(), 1);
  for (int id = 1; id <= spec.objects; ++id) {
    paint_ellipsoid(spec, spec.with_ignored && id % 4 == 0 ? -1 : id, random, labels);
  }
  RawValues pixels = spec.type;
  std::visit(
      [&]<class T>(Buffer<T>& values) {
        values.resize(labels.size() * spec.channels);
        const int dark = std::is_signed_v<T> ? -60 : 5;
        for (size_t i = 0; i < values.size(); ++i) {
          const int light = labels[i / spec.channels] > 0 ? 100 : 0;
          const int value = dark + light + static_cast<int>(random.bits() % 50);
          values[i] = static_cast<T>(value);
        }
      },
      pixels);
  const std::string name = "generated " + std::to_string(number);
  return make_source(name,
                     prepare_pixels(name, pixels, AxisLayout::plain(spec.shape, spec.channels), {}),
                     encode_mask(name, std::move(labels), AxisLayout::plain(spec.shape, 1)), {},
                     spec.shape[kZ] == 1 ? 2 : 3);
}

}  // namespace

Dataset generate_dataset(const GeneratedData& spec) {
  Dataset data;
  for (int i = 0; i < spec.images; ++i) data.train.push_back(generate_source(spec, i));
  data.facts.channels = spec.channels;
  data.facts.dimensions = spec.shape[kZ] == 1 ? 2 : 3;
  data.facts.targets_fill_holes = true;
  for (SourceImage& image : data.train) mark_holes(image, *data.facts.dimensions);
  return data;
}

}  // namespace starfeed

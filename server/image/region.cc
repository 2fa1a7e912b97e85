#include "server/image/region.h"

#include <numeric>

namespace starfeed {

double Region::grey_at(const Vec3& pixel) const {
  return std::visit(
      [&](const auto* values) {
        values += index_of(pixel) * view.channels();
        return std::accumulate(values, values + view.channels(), 0.0);
      },
      view.pixels);
}

Region region_of(const Pixels& pixels, const Mask& mask) {
  return {{.shape = mask.shape,
           .pixels = std::visit([](auto& v) { return PixelPointer(v.data()); }, pixels.values),
           .normalization = pixels.normalization,
           .labels = std::visit([](auto& v) { return LabelPointer(v.data()); }, mask.codes),
           .object_count = mask.object_count()},
          {}};
}

}  // namespace starfeed

#include "server/check/faults/crop.h"

namespace starfeed {
namespace {

// It lies symmetrically, so that a flipped mask is flipped within it too.
Box middle_of(const Vec3& shape) {
  constexpr int64_t kMostPixels = 1 << 24;
  Box box{{}, shape};
  for (int side = *std::max_element(shape.begin(), shape.end()); volume(box.shape()) > kMostPixels;
       side -= side / 32) {
    for (int axis = 0; axis < 3; ++axis) {
      box.lo[axis] = std::max((shape[axis] - side) / 2, 0);
      box.hi[axis] = shape[axis] - box.lo[axis];
    }
  }
  return box;
}

}  // namespace

Crop::Crop(const SourceImage& frame)
    : box(middle_of(frame.mask.shape)), shape(box.shape()), region(frame.region(box)) {}

Buffer<Run> runs_of(const Crop& crop) {
  Buffer<Run> runs;
  std::vector<int32_t> row(crop.shape[kX]);
  const Box& box = crop.box;
  for_each_pixel({box.lo, {box.hi[kZ], box.hi[kY], box.lo[kX] + 1}}, [&](const Vec3& start) {
    std::visit(
        [&](const auto* codes) {
          codes += crop.region.index_of(start);
          for (size_t x = 0; x < row.size(); ++x) row[x] = crop.region.view.patch_label(codes[x]);
        },
        crop.region.view.labels);
    append_runs(row, start[kZ] - box.lo[kZ], start[kY] - box.lo[kY], runs);
  });
  return runs;
}

std::vector<int64_t> solid_areas(const SourceImage& frame) {
  std::vector<int64_t> areas;
  for (size_t code = 1; code < frame.places.size(); ++code)
    areas.push_back(frame.places[code].pixels);
  std::sort(areas.begin(), areas.end());
  const auto solid = std::upper_bound(areas.begin(), areas.end(), 4);
  if (solid != areas.end()) areas.erase(areas.begin(), solid);
  return areas;
}

}  // namespace starfeed

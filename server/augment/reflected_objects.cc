#include "server/augment/reflected_objects.h"

#include <algorithm>
#include <cmath>

#include "server/config/recipe.h"

namespace starfeed {
namespace {

// The reflections along one axis that a patch looks into.
class AxisReflections {
 public:
  AxisReflections(const Geometry& geometry, const Vec3& patch, int axis, int size)
      : axis_(axis), last_(size - 1) {
    const auto bounded = [](double position) {
      return position > -Box::kFar ? static_cast<int>(std::min<double>(position, Box::kFar))
                                   : -Box::kFar;
    };
    low_ = bounded(std::floor(geometry.centre(patch, axis) - geometry.reach(patch, axis)));
    high_ = bounded(std::ceil(geometry.centre(patch, axis) + geometry.reach(patch, axis)));
    first_ = reflection_at(low_, size);
    final_ = reflection_at(high_, size);
  }

  bool has_any() const { return first_ != 0 || final_ != 0; }

  // Sets `reflections` along this axis to those in which the patch may show the box.
  void find(const Box& box, Box& reflections) const {
    reflections.lo[axis_] = first_ + (reaches(box, first_) ? 0 : 1);
    reflections.hi[axis_] = final_ + (reaches(box, final_) ? 1 : 0);
  }

 private:
  bool reaches(const Box& box, int64_t reflection) const {
    const bool is_reversed = reflection % 2 != 0;
    const int lo = is_reversed ? last_ - (box.hi[axis_] - 1) : box.lo[axis_];
    const int hi = is_reversed ? last_ - box.lo[axis_] : box.hi[axis_] - 1;
    return reflection * last_ + lo <= high_ && reflection * last_ + hi >= low_;
  }

  int axis_;
  int last_;
  int low_;
  int high_;
  int first_;
  int final_;
};

// The same for reflections that form one object, and 0 for the one that the image is part of.
Vec3 group_of(Vec3 reflection, const ObjectPlace& place) {
  for (int axis = 0; axis < 3; ++axis) {
    const bool joins_before = (place.seamless_edges >> (2 * axis) & 1) != 0;
    const bool joins_after = (place.seamless_edges >> (2 * axis + 1) & 1) != 0;
    int& number = reflection[axis];
    if (joins_before && joins_after) {
      number = 0;
    } else if (joins_before || joins_after) {
      number = (number + (joins_before ? 1 : 0)) >> 1;
    }
  }
  return reflection;
}

void add_copies(int32_t code, const SourceImage& image, const Box& reflections, Reflections& all) {
  const ObjectPlace& place = image.places[code];
  const auto [z, y, x] = reflections.hi;
  const Vec3 first = group_of(reflections.lo, place);
  Vec3 groups = group_of({z - 1, y - 1, x - 1}, place);
  for (int axis = 0; axis < 3; ++axis) groups[axis] -= first[axis] - 1;
  std::vector<int32_t> labels(volume(groups), 0);
  for_each_pixel(reflections, [&](const Vec3& reflection) {
    if (reflection == Vec3{}) return;
    const Vec3 group = group_of(reflection, place);
    int32_t& label = labels[flat_index(groups, group[kZ] - first[kZ], group[kY] - first[kY],
                                       group[kX] - first[kX])];
    if (group == Vec3{}) label = code;
    if (label == 0) {
      all.originals.push_back(code);
      label = image.mask.object_count() + static_cast<int32_t>(all.originals.size());
    }
    all.copies.push_back({code, reflection, label});
  });
}

}  // namespace

// After the highest id, unless that leaves no room.
int64_t first_new_id(const Mask& mask) {
  if (const int64_t highest = std::ranges::max(mask.ids); INT64_MAX - highest > kMostNewIds)
    return highest + 1;
  std::vector<int64_t> ids = mask.ids;
  std::sort(ids.begin(), ids.end());
  for (int64_t next = INT64_MAX; next - ids.back() <= kMostNewIds; ids.pop_back())
    next = ids.back();
  return ids.back() + 1;
}

std::shared_ptr<Reflections> find_reflections(const SourceImage& image, const Geometry& geometry,
                                              const Vec3& patch) {
  const Vec3& shape = image.mask.shape;
  const std::array axes{AxisReflections(geometry, patch, kZ, shape[kZ]),
                        AxisReflections(geometry, patch, kY, shape[kY]),
                        AxisReflections(geometry, patch, kX, shape[kX])};
  if (geometry.border != Border::kMirror || std::ranges::none_of(axes, &AxisReflections::has_any))
    return nullptr;

  auto all = std::make_shared<Reflections>();
  const Box footprint = geometry.footprint(patch, shape);
  // More copies than pixels are specks that nothing can be learnt from, so all are then ignored.
  auto room = static_cast<double>(std::max<int64_t>(1 << 18, volume(patch)));
  for (int32_t code = 1; code <= image.mask.object_count(); ++code) {
    const Box box = image.places[code].box.intersect(footprint);
    if (box.empty()) continue;
    Box reflections;
    double count = 1;
    for (int axis = 0; axis < 3; ++axis) {
      axes[axis].find(box, reflections);
      count *= static_cast<double>(reflections.hi[axis]) - reflections.lo[axis];
    }
    if (reflections.empty() || reflections == Box{{}, {1, 1, 1}}) continue;
    room -= count;
    if (room < 0) {
      *all = {};
      break;
    }
    add_copies(code, image, reflections, *all);
  }
  if (room >= 0 && all->copies.empty()) return nullptr;
  all->classes = image.classes.by_code;
  if (all->classes.empty()) return all;
  for (const int32_t code : all->originals) all->classes.push_back(image.classes.by_code[code]);
  return all;
}

}  // namespace starfeed

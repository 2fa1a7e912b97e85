#include "server/data/brightness.h"

#include <algorithm>

namespace starfeed {
namespace {

// Visits some ten thousand pixels, evenly spread.
template <class Visit>
void for_each_sample(const Box& box, const Visit& visit) {
  const Vec3 step =
      ceil_div(box.shape(), box.shape()[kZ] == 1 ? Vec3{1, 128, 128} : Vec3{8, 48, 48});
  for_each_pixel({{}, ceil_div(box.shape(), step)}, [&](Vec3 at) {
    for (int axis = 0; axis < 3; ++axis) at[axis] = box.lo[axis] + at[axis] * step[axis];
    visit(at);
  });
}

double median_value(std::vector<double>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

std::optional<ObjectBrightness> ObjectBrightness::measure(std::span<const ImageBox> labelled) {
  constexpr size_t kFewest = 16;
  std::vector<double> inside;
  std::vector<double> outside;
  for (const ImageBox& part : labelled) {
    for_each_sample(part.box, [&](const Vec3& at) {
      if (const int32_t label = part.region.label_at(at); label >= 0)
        (label > 0 ? inside : outside).push_back(part.region.grey_at(at));
    });
  }
  if (inside.size() < kFewest || outside.size() < kFewest) return std::nullopt;
  ObjectBrightness result;
  result.threshold_ = (median_value(inside) + median_value(outside)) / 2;
  result.is_bright_ = median_value(inside) > result.threshold_;
  const auto share_of = [&](const std::vector<double>& values) {
    const auto count = std::ranges::count_if(
        values, [&](double value) { return (value > result.threshold_) == result.is_bright_; });
    return static_cast<double>(count) / static_cast<double>(values.size());
  };
  const double gap = share_of(inside) - share_of(outside);
  if (gap < 0.5) return std::nullopt;
  const double cover =
      static_cast<double>(inside.size()) / static_cast<double>(inside.size() + outside.size());
  result.least_share_ = share_of(outside) + cover * gap / 2;
  return result;
}

bool ObjectBrightness::looks_like_object(const Region& region, const Vec3& pixel) const {
  return (region.grey_at(pixel) > threshold_) == is_bright_;
}

bool ObjectBrightness::has_objects(const ImageBox& part) const {
  double pixels = 0;
  double alike = 0;
  for_each_sample(part.box, [&](const Vec3& at) {
    if (part.region.label_at(at) != 0) return;
    ++pixels;
    alike += looks_like_object(part.region, at) ? 1 : 0;
  });
  return alike > least_share_ * pixels;
}

}  // namespace starfeed

#include "server/image/image_content.h"

#include <algorithm>
#include <cmath>
#include "server/common/quantile.h"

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

}  // namespace

double structure_of(const ImageBox& part) {
  constexpr int kFar = 5;
  Box starts = part.box;
  for (const int axis : {kY, kX}) starts.hi[axis] -= kFar;
  if (starts.empty()) return 0;
  double count = 0;
  std::array<double, 2> squares{};  // Of the near differences, and of the far ones.
  for_each_sample(starts, [&](const Vec3& at) {
    if (part.region.label_at(at) == kIgnoreLabel) return;
    for (const int axis : {kY, kX}) {
      ++count;
      for (const int i : {0, 1}) {
        Vec3 other = at;
        other[axis] += i == 0 ? 1 : kFar;
        const double difference = part.region.grey_at(other) - part.region.grey_at(at);
        squares[i] += difference * difference;
      }
    }
  });
  const double excess = squares[1] - squares[0];
  return count > 0 && excess > (0.05 + 6 / std::sqrt(count)) * squares[0] ? excess / count : 0;
}

double least_structure(std::vector<double> labelled) {
  // Planes beyond the objects still have some of their light, out of focus.
  return quantile_of(std::move(labelled), 0.5) / 6;
}

std::optional<ObjectBrightness> ObjectBrightness::measure(const ImageBox& labelled) {
  constexpr size_t kFewest = 16;
  std::vector<double> inside;
  std::vector<double> outside;
  for_each_sample(labelled.box, [&](const Vec3& at) {
    if (const int32_t label = labelled.region.label_at(at); label >= 0)
      (label > 0 ? inside : outside).push_back(labelled.region.grey_at(at));
  });
  if (inside.size() < kFewest || outside.size() < kFewest) return std::nullopt;
  ObjectBrightness result;
  result.threshold_ = (quantile_of(inside, 0.5) + quantile_of(outside, 0.5)) / 2;
  result.is_bright_ = quantile_of(inside, 0.5) > result.threshold_;
  const auto share_of = [&](const std::vector<double>& values) {
    const auto count =
        std::ranges::count_if(values, [&](double grey) { return result.looks_like_object(grey); });
    return static_cast<double>(count) / static_cast<double>(values.size());
  };
  return share_of(inside) - share_of(outside) < 0.5 ? std::nullopt : std::optional(result);
}

}  // namespace starfeed

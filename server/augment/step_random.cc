#include "server/augment/step_random.h"

#include <cmath>

namespace starfeed {

double StepRandom::number(const Range& range) {
  if (!range.is_logarithmic) return random.uniform(range.low, range.high);
  return std::clamp(std::exp(random.uniform(std::log(range.low), std::log(range.high))), range.low,
                    range.high);
}

int StepRandom::integer(const Range& range) {
  if (range.is_logarithmic)
    return static_cast<int>(std::min(number({range.low, range.high + 1, true}), range.high));
  return static_cast<int>(range.low) +
         static_cast<int>(random.below(static_cast<uint64_t>(range.high - range.low) + 1));
}

Vec3 StepRandom::integers(const PerAxis& ranges) {
  const int shared = integer(ranges.all);
  Vec3 result{1, 1, 1};
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis) {
    result[axis] = ranges.each ? integer((*ranges.each)[axis]) : shared;
  }
  return result;
}

Vector StepRandom::lengths(const PerAxis& ranges, Sampled how) {
  const double shared = number(ranges.all);
  Vector result{};
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis) {
    result[axis] = ranges.each ? number((*ranges.each)[axis])
                               : (how == Sampled::kOnce ? shared : number(ranges.all)) /
                                     recipe.spacing()[axis];
  }
  return result;
}

}  // namespace starfeed

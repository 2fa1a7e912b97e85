#include "server/pipeline/draw.h"

namespace starfeed {

Vec3 RandomStream::integers(const PerAxis& ranges) {
  const int shared = integer(ranges.all);
  Vec3 result{1, 1, 1};
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis) {
    result[axis] = ranges.each ? integer((*ranges.each)[axis]) : shared;
  }
  return result;
}

Vector RandomStream::lengths(const PerAxis& ranges, Draws draws) {
  const double shared = number(ranges.all);
  Vector result{};
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis) {
    result[axis] =
        ranges.each ? number((*ranges.each)[axis])
                    : (draws == Draws::kOne ? shared : number(ranges.all)) / recipe.spacing()[axis];
  }
  return result;
}

}  // namespace starfeed

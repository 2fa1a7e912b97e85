// One plan in the form that the kernels read.
#pragma once

#include <bit>
#include <vector>

#include "kernels/opencl/tile_cache.h"

namespace starfeed::opencl {

// Returns where the values start.
template <class Values>
int append(const Values& values, std::vector<int>& words) {
  const size_t at = words.size();
  for (const auto& value : values) {
    constexpr size_t kBytes = sizeof value;
    const auto parts = std::bit_cast<std::array<int, kBytes / sizeof(int)>>(value);
    words.insert(words.end(), parts.begin(), parts.end());
  }
  return static_cast<int>(at);
}

template <class From, class To, size_t kCount>
void put(const From& from, To (&to)[kCount]) {
  std::copy(from.begin(), from.end(), to);
}

inline Vec3 as_vec3(const int (&triple)[3]) { return {triple[0], triple[1], triple[2]}; }

// Its tables point into `lists`, and know nothing yet of the launch.
struct DevicePlan {
  // Throws DeviceFailure for a filter that is too large to transform.
  DevicePlan(const SamplePlan& plan, const Vec3& patch);

  Footprint footprint;
  SampleTable table{};
  std::vector<SmoothField> displacements;
  std::vector<OpTable> ops;
  std::vector<int> lists;
};

}  // namespace starfeed::opencl

// What a ray's n-th probe looks at, and what distance it stands for. Neither depends on the pixel
// that the ray starts from, except at ties, so both are worked out once per recipe.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/targets/stardist/spec.h"

namespace starfeed::stardist {

// The pixel that a ray from `position` probes, on one axis. The sum is rounded to float before it
// is rounded half to even, so near a half the result depends on the position: that is a tie.
inline float probed_pixel(float position, float offset) {
  // Floats this large are 1 apart. Unlike rint, it vectorises.
  constexpr float kRounder = 0x1.8p23F;
  return ((position + offset) + kRounder) - kRounder;
}

class RayTable {
 public:
  // Step counts are stored in at most 16 bits.
  static constexpr int kMaxLength = 1 << 16;

  struct Probe {
    std::array<float, 3> offset;  // The float32 running sum of the step.
    Vec3 shift;                   // The probed pixel minus the start...
    std::array<bool, 3> tied;     // ...or one more than that, from some positions.
  };

  // At least as many probes as any ray makes within the patch.
  static double length_needed(const Spec& spec);

  // Precondition: length_needed(spec) <= kMaxLength.
  explicit RayTable(const Spec& spec);

  int ray_count() const { return ray_count_; }
  int length() const { return length_; }

  std::span<const Probe> probes(int ray) const {
    return std::span(probes_).subspan(static_cast<size_t>(ray) * length_, length_);
  }

  // The index of the ray's first tie, or length() if it has none.
  int first_tie(int ray) const { return first_tie_[ray]; }

  // No probe lies further than this from the one before it.
  const Vec3& reach() const { return reach_; }

  // No ray stays for more probes within a box of this shape. Less than length().
  int most_steps(const Vec3& shape) const;

  // At [steps * ray_count() + ray]: the distance of a ray whose first `steps` probes stayed inside.
  const std::vector<float>& distances() const { return distances_; }

 private:
  void trace(const Spec& spec, int ray);

  int ray_count_;
  int length_;
  std::vector<Probe> probes_;
  std::vector<int> first_tie_;
  std::vector<float> distances_;
  Vec3 reach_{};
  // At [axis][extent * ray_count + ray]: the probes that can stay within that extent.
  std::array<std::vector<uint16_t>, 3> steps_within_;
};

}  // namespace starfeed::stardist

// Counter-based random numbers (Philox, Salmon et al. 2011): a number depends on what it is for,
// never on those before it. The standard library's distributions are not used, because
// they differ between implementations.
#pragma once

#include <array>
#include <cstdint>
#include "server/config/split.h"

namespace starfeed {

class Random {
 public:
  // Each purpose has its own sequence, so adding a step leaves the windows where they were.
  static constexpr uint32_t kOrder = 0;
  static constexpr uint32_t kWindow = 1;
  static constexpr uint32_t kImage = 2;
  static constexpr uint32_t kFirstStep = 3;
  static constexpr uint32_t kIsGenerated = 1 << 30;
  static constexpr uint32_t kScene = kIsGenerated + 1;

  // `number` is the sample's, or for kOrder the pass's.
  Random(uint64_t seed, Split split, uint64_t number, uint32_t purpose);

  uint64_t bits();
  // Uniform in [0, bound). Precondition: bound > 0.
  uint64_t below(uint64_t bound);
  // Uniform in [low, high).
  double uniform(double low, double high);
  bool chance(double probability) { return uniform(0, 1) < probability; }

 private:
  std::array<uint32_t, 2> key_;
  std::array<uint32_t, 4> counter_;
};

// Element `position` of the permutation of [0, count) that `random` stands for, in constant time
// and memory.
uint64_t permuted(uint64_t position, uint64_t count, Random random);

}  // namespace starfeed

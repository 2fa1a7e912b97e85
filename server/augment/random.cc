#include "server/augment/random.h"

#include <Random123/philox.h>

#include <algorithm>

namespace starfeed {
namespace {

constexpr uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
constexpr uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

uint64_t philox(const std::array<uint32_t, 4>& counter, const std::array<uint32_t, 2>& key) {
  const auto words =
      r123::Philox4x32()({{counter[0], counter[1], counter[2], counter[3]}}, {{key[0], key[1]}});
  return uint64_t{words[1]} << 32 | words[0];
}

}  // namespace

Random::Random(uint64_t seed, Split split, uint64_t number, uint32_t purpose)
    : key_{low(seed), high(seed)},
      counter_{0, purpose << 1 | (split == Split::kTrain ? 0U : 1U), low(number), high(number)} {}

uint64_t Random::bits() {
  ++counter_[0];
  return philox(counter_, key_);
}

uint64_t Random::below(uint64_t bound) {
  // The few lowest values would make small results likelier.
  const uint64_t surplus = -bound % bound;
  uint64_t value = bits();
  while (value < surplus) value = bits();
  return value % bound;
}

double Random::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(bits() >> 11) * 0x1p-53);
}

// The swap-or-not shuffle (Hoang, Morris and Rogaway 2012).
uint64_t permuted(uint64_t position, uint64_t count, Random random) {
  constexpr uint32_t kRounds = 48;
  const uint64_t key = random.bits();
  for (uint32_t round = 0; round < kRounds; ++round) {
    const uint64_t partner = (random.below(count) + count - position) % count;
    const uint64_t pair = std::max(position, partner);
    if ((philox({low(pair), high(pair), round, 0}, {low(key), high(key)}) & 1) != 0) {
      position = partner;
    }
  }
  return position;
}

}  // namespace starfeed

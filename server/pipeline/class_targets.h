// `prob_class`, from the labels that a back end picked for it.
#pragma once

#include <span>
#include <vector>

#include "kernels/packed_targets.h"
#include "server/data/source_image.h"

namespace starfeed {

// The grid's pixels, run-length coded. A code from 0 on is the one channel that is 1.
struct ClassRuns {
  static constexpr int32_t kIgnored = -1;    // All channels are -1.
  static constexpr int32_t kUnknown = -2;    // Channel 0 is 0, and the others are -1.
  static constexpr int32_t kClassZero = -3;  // All channels are 0.

  ClassRuns(const SourceImage& source, const PackedTargets& targets);

  // `out` is [pixel][channel].
  template <class T>
  void expand(size_t channels, T one, T minus_one, T* out) const {
    for (size_t run = 0; run < codes.size(); ++run) {
      const int32_t code = codes[run];
      std::fill_n(out, lengths[run] * channels,
                  code == kIgnored || code == kUnknown ? minus_one : T{0});
      for (uint32_t i = 0; i < lengths[run]; ++i, out += channels) {
        if (code >= 0) out[code] = one;
        if (code == kUnknown) out[0] = 0;
      }
    }
  }

  std::vector<int32_t> codes;
  std::vector<uint32_t> lengths;
};

// Throws DataError if an object's class is above `class_count`.
void check_classes(std::span<const SourceImage> images, int class_count);

}  // namespace starfeed

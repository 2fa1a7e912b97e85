// What is known of each frame and object stays in memory, even where the pixels are in the cache.
#pragma once

#include <string>

#include "kernels/base/mutex.h"

namespace starfeed {

// Thread-safe.
class MetadataBudget {
 public:
  // Estimates from above, at their peak.
  static constexpr double kFrameBytes = 2400;
  static constexpr double kBytesPerPixel = 0.009;  // The two indices, and the list of chunks.
  static constexpr double kObjectBytes = 80;
  static constexpr double kObjectBytesWhileLoading = 200;

  explicit MetadataBudget(double memory_limit);

  double limit() const { return limit_; }
  double used() const;

  // `what` is the file's count of frames or objects, in words, and `share` is how much of it
  // has been counted. Both throw DataError.
  void check(const std::string& file, const std::string& what, double bytes, double share) const;
  void charge(const std::string& file, const std::string& what, double bytes);

 private:
  const double limit_;
  mutable Mutex mutex_;
  double used_ ABSL_GUARDED_BY(mutex_) = 0;
};

// What each of the two, records and the regions of cached images, may take at least.
double quarter_of(double memory_limit);
// A memory_limit that has that room, as a config takes it.
std::string memory_limit_for(double bytes);

}  // namespace starfeed

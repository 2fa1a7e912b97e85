#include "server/loading/metadata_budget.h"

#include <algorithm>
#include <cmath>

#include "server/common/errors.h"

namespace starfeed {

double quarter_of(double memory_limit) { return std::max(memory_limit / 4, 32 * 0x1p20); }

std::string memory_limit_for(double bytes) {
  return fmt::format("{:.0f}MiB", std::ceil(4 * bytes / 0x1p20));
}

MetadataBudget::MetadataBudget(double memory_limit) : limit_(quarter_of(memory_limit)) {}

double MetadataBudget::used() const {
  const MutexLock lock(mutex_);
  return used_;
}

void MetadataBudget::check(const std::string& file, const std::string& what, double bytes,
                           double share) const {
  if (bytes <= limit_) return;
  throw DataError(
      "{} has {}, which brings the records of frames and objects to {} or more, where "
      "memory_limit allows {}: check the file, or raise memory_limit, e.g. to {}.",
      file, what, format_bytes(bytes), format_bytes(limit_), memory_limit_for(2 * bytes / share));
}

void MetadataBudget::charge(const std::string& file, const std::string& what, double bytes) {
  const MutexLock lock(mutex_);
  check(file, what, used_ + bytes, 1);
  used_ += bytes;
}

}  // namespace starfeed

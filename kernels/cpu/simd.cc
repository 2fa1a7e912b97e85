#include "kernels/cpu/simd.h"

#include <hwy/targets.h>

#include <algorithm>

namespace starfeed::cpu {
namespace {

// Remembered, because choosing a target hides the others from Highway.
const std::vector<int64_t>& machine_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const int64_t target : machine_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::string current_simd_target() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

bool use_simd_target(const std::string& name) {
  const auto& targets = machine_targets();
  const auto found = std::find_if(targets.begin(), targets.end(),
                                  [&](int64_t target) { return name == hwy::TargetName(target); });
  if (found == targets.end()) return false;
  hwy::SetSupportedTargetsForTest(*found);
  return true;
}

}  // namespace starfeed::cpu

#include "kernels/base/simd.h"

#include <hwy/targets.h>

#include <algorithm>

namespace starfeed {
namespace {

// Remembered, because choosing an instruction set hides the others from Highway.
const std::vector<int64_t>& machine_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : machine_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::string current_instruction_set() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

bool use_instruction_set(const std::string& name) {
  const auto& targets = machine_targets();
  const auto found = std::find_if(targets.begin(), targets.end(),
                                  [&](int64_t target) { return name == hwy::TargetName(target); });
  if (found == targets.end()) return false;
  hwy::SetSupportedTargetsForTest(*found);
  return true;
}

}  // namespace starfeed

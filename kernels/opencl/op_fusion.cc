#include "kernels/opencl/op_fusion.h"

#include <algorithm>

namespace starfeed::opencl {
namespace {

// The ops at the front that can share a pass. Only a pointwise one takes a channel twice.
size_t ready_ops(std::span<const OpTable> ops, PassKind kind) {
  size_t count = 0;
  while (
      count < ops.size() && pass_kind(ops[count]) == kind &&
      (kind == PassKind::kPointwise || count == 0 || ops[count].channel > ops[count - 1].channel)) {
    ++count;
  }
  return count;
}

}  // namespace

PassKind pass_kind(const OpTable& op) {
  switch (op.kind) {
    case kContrast:
      return PassKind::kMean;
    case kBlur:
    case kCoarsen:
      return PassKind::kSeparable;
    case kWideBlur:
    case kConvolution:
      return PassKind::kFourier;
    case kColourMatrix:
    case kDensityMatrix:
      return PassKind::kColour;
    default:
      return PassKind::kPointwise;
  }
}

Schedule schedule(std::vector<std::span<const OpTable>> ops, std::vector<int>& words) {
  using enum PassKind;
  Schedule result;
  while (std::any_of(ops.begin(), ops.end(), [](const auto& left) { return !left.empty(); })) {
    for (const PassKind kind : {kPointwise, kMean, kSeparable, kFourier, kColour}) {
      std::vector<int> bounds{static_cast<int>(result.ops.size())};
      for (std::span<const OpTable>& left : ops) {
        const std::span<const OpTable> ready = left.first(ready_ops(left, kind));
        result.ops.insert(result.ops.end(), ready.begin(), ready.end());
        bounds.push_back(static_cast<int>(result.ops.size()));
        left = left.subspan(ready.size());
      }
      if (bounds.back() == bounds.front()) continue;
      result.passes.push_back(
          {kind, bounds.front(), bounds.back() - bounds.front(), static_cast<int>(words.size())});
      if (kind == kPointwise) words.insert(words.end(), bounds.begin(), bounds.end());
    }
  }
  return result;
}

}  // namespace starfeed::opencl

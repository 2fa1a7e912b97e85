#include "kernels/opencl/op_fusion.h"

#include <algorithm>
#include <array>

namespace starfeed::opencl {
namespace {

// The ops at the front that can share a pass. Only a pointwise one takes a channel twice.
size_t ready_ops(std::span<const OpTable> ops, PassKind kind) {
  size_t count = 0;
  for (; count < ops.size() && pass_kind(ops[count]) == kind; ++count) {
    if (count == 0 || kind == PassKind::kPointwise) continue;
    if (ops[count].channel <= ops[count - 1].channel) break;
    // No op may read a channel that another one of its pass writes.
    const int from = ops[count].triple[0];
    if (kind == PassKind::kRange && from != ops[count].channel && from >= ops[0].channel) break;
  }
  return count;
}

}  // namespace

PassKind pass_kind(const OpTable& op) {
  if (op.kind == kContrast) return PassKind::kMean;
  if (op.kind == kStretch) return PassKind::kRange;
  if (op.kind == kBlur || op.kind == kCoarsen) return PassKind::kSeparable;
  if (op.kind == kWideBlur || op.kind == kConvolution) return PassKind::kFourier;
  return PassKind::kPointwise;
}

Schedule schedule(std::vector<std::span<const OpTable>> ops, std::vector<int>& words) {
  using enum PassKind;
  Schedule result;
  while (std::any_of(ops.begin(), ops.end(), [](const auto& left) { return !left.empty(); })) {
    for (const PassKind kind : {kPointwise, kMean, kRange, kSeparable, kFourier}) {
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
      const std::span<OpTable> pass_ops = std::span(result.ops).subspan(bounds.front());
      if (kind == kPointwise) words.insert(words.end(), bounds.begin(), bounds.end());
      // Transforms of one shape go together.
      if (kind == kFourier) {
        std::stable_sort(pass_ops.begin(), pass_ops.end(), [](const OpTable& a, const OpTable& b) {
          return std::to_array(a.triple) < std::to_array(b.triple);
        });
      }
    }
  }
  return result;
}

}  // namespace starfeed::opencl

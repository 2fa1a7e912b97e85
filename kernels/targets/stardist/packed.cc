#include "kernels/targets/stardist/packed.h"

#include "kernels/plan/sample_plan.h"

namespace starfeed::stardist {
namespace {

constexpr int32_t kIgnored = -1;    // All channels are -1.
constexpr int32_t kUnknown = -2;    // Channel 0 is 0, and the others are -1.
constexpr int32_t kClassZero = -3;  // All channels are 0.

int32_t code_of(std::span<const int32_t> classes, int32_t label) {
  if (label <= 0) return 0;
  if (classes.empty()) return 1;
  const int32_t number = classes[label];
  return number == kNoClass ? kUnknown : number == 0 ? kClassZero : number;
}

}  // namespace

std::vector<float> class_table(int class_count) {
  std::vector<float> table;
  for (int code = kFirstClassCode; code <= class_count; ++code) {
    for (int channel = 0; channel <= class_count; ++channel) {
      const bool is_unknown = code == kIgnored || (code == kUnknown && channel > 0);
      table.push_back(is_unknown ? -1 : static_cast<float>(code == channel));
    }
  }
  return table;
}

void encode_classes(std::span<const int32_t> labels, std::span<const int32_t> classes,
                    Packed& out) {
  out.classes.clear();
  size_t pixel = 0;
  const auto add_until = [&](size_t end) {
    while (pixel < end) {
      const size_t first = pixel;
      while (pixel < end && labels[pixel] == labels[first]) ++pixel;
      out.classes.add(code_of(classes, labels[first]), pixel - first);
    }
  };
  for (const Span& ignored : out.ignored) {
    add_until(ignored.start);
    out.classes.add(kIgnored, ignored.length);
    pixel += ignored.length;
  }
  add_until(labels.size());
}

}  // namespace starfeed::stardist

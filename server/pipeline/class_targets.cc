#include "server/pipeline/class_targets.h"

#include "server/common/errors.h"

namespace starfeed {
namespace {

int32_t code_of(const std::vector<int32_t>& classes, int32_t label) {
  if (label <= 0) return 0;
  if (classes.empty()) return 1;
  const int32_t own = classes[label];
  return own == kNoClass ? ClassRuns::kUnknown : own == 0 ? ClassRuns::kClassZero : own;
}

}  // namespace

ClassRuns::ClassRuns(const SourceImage& source, const PackedTargets& targets) {
  const Buffer<int32_t>& labels = targets.class_labels;
  const auto add = [&](int32_t code, size_t length) {
    if (codes.empty() || codes.back() != code) {
      codes.push_back(code);
      lengths.push_back(0);
    }
    lengths.back() += length;
  };
  size_t pixel = 0;
  const auto add_until = [&](size_t end) {
    while (pixel < end) {
      const size_t first = pixel;
      while (pixel < end && labels[pixel] == labels[first]) ++pixel;
      add(code_of(source.classes.by_code, labels[first]), pixel - first);
    }
  };
  for (const Span& ignored : targets.ignored) {
    add_until(ignored.start);
    add(kIgnored, ignored.length);
    pixel += ignored.length;
  }
  add_until(labels.size());
}

void check_classes(std::span<const SourceImage> images, int class_count) {
  for (const SourceImage& image : images) {
    const std::vector<int32_t>& classes = image.classes.by_code;
    const auto highest = std::max_element(classes.begin(), classes.end());
    if (highest == classes.end() || *highest <= class_count) continue;
    throw DataError(
        "{} gives id {} of {} the class {}, but n_classes is {}: raise n_classes, or "
        "correct the class.",
        image.classes.file, image.mask.ids[highest - classes.begin()], image.name, *highest,
        class_count);
  }
}

}  // namespace starfeed

#include "server/survey/drawn_keys.h"

#include <algorithm>

namespace starfeed {

DrawnKeys::DrawnKeys(const AnnotationSurvey& survey) {
  constexpr size_t kMostClasses = 32;
  bool has_single_names = false;
  for (const auto& [name, label] : survey.labels) {
    if (label.looks_like_regions) {
      regions.push_back(name);
    } else if (label.is_kind) {
      (label.lies_within.empty() ? class_names : parts).push_back(name);
    } else {
      has_single_names |= name != kUnclassified && !label.is_ignored;
    }
  }
  std::ranges::stable_sort(class_names, std::greater(), [&](const std::string& name) {
    return survey.labels.at(name).outlines;
  });
  // A list would leave out the objects that have a name of their own.
  if (has_single_names || class_names.size() > kMostClasses ||
      class_names.size() + parts.size() < 2) {
    class_names.clear();
    parts.clear();
  }
}

}  // namespace starfeed

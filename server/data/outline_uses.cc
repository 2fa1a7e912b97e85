#include "server/data/outline_uses.h"

#include <algorithm>

#include "kernels/plan/sample_plan.h"

namespace starfeed {
namespace {

using Kind = Annotation::Kind;

constexpr int64_t kMuchLarger = 10;

bool has_qupaths_star(const Annotation& annotation) { return annotation.class_name.ends_with('*'); }

DrawnUse use_by_itself(const Annotation& annotation, const ReadOptions& options) {
  const auto fits = [&](const std::string& word) { return annotation.is_called(word); };
  const bool wants_nuclei = options.cell_part == CellPart::kNucleus;
  if (annotation.kind == (wants_nuclei ? Kind::kCell : Kind::kNucleus)) return {DrawnAs::kUnused};
  if (!annotation.is_detected() && std::ranges::any_of(options.regions, fits))
    return {DrawnAs::kRegion};
  if (annotation.kind == Kind::kFrame) return {DrawnAs::kUnused};
  if (annotation.kind == Kind::kBackground || std::ranges::any_of(options.background, fits))
    return {DrawnAs::kBackground};
  if (annotation.kind == Kind::kBox ||
      (wants_nuclei && annotation.kind == Kind::kCellWithoutNucleus))
    return {DrawnAs::kUnknown};
  const std::vector<std::string>& names = options.class_names;
  if (const auto name = std::ranges::find_if(names, fits); name != names.end())
    return {DrawnAs::kObject, static_cast<int32_t>(name - names.begin()) + 1};
  if (fits("Ignore*") || fits("Ignore") || has_qupaths_star(annotation)) return {DrawnAs::kIgnored};
  if (fits("Background")) return {DrawnAs::kBackground};
  const bool is_kept = names.empty() || annotation.label() == kUnclassified;
  return {is_kept ? DrawnAs::kObject : DrawnAs::kUnlisted, kNoClass};
}

// The objects within an outline, at any depth.
struct Contents {
  int64_t detections = 0;
  int64_t much_smaller = 0;
  int64_t of_its_class = 0;  // Among those.
};

std::vector<Contents> contents_of(const std::vector<Annotation>& all,
                                  const std::vector<DrawnUse>& uses) {
  const std::vector<int> holders = find_holders(all);
  std::vector<Contents> contents(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (uses[i].as != DrawnAs::kObject) continue;
    // Each holder is half as large again, so the chain is short.
    for (int outer = holders[i]; outer >= 0; outer = holders[outer]) {
      contents[outer].detections += all[i].is_detected() ? 1 : 0;
      if (all[outer].pixels < kMuchLarger * all[i].pixels) continue;
      ++contents[outer].much_smaller;
      contents[outer].of_its_class += all[outer].label() == all[i].label() ? 1 : 0;
    }
  }
  return contents;
}

bool is_parent(const Annotation& annotation, const Contents& contents, int64_t objects) {
  if (annotation.is_detected() || annotation.is_called("Ignore*") || annotation.is_called("Ignore"))
    return false;
  if (annotation.kind == Kind::kFrame || has_qupaths_star(annotation))
    return contents.detections + contents.much_smaller > 0;
  // A cell may have been drawn over one detection, or hold a few spots.
  return contents.detections > (contents.much_smaller > 0 ? 0 : 1) || contents.of_its_class > 10 ||
         (contents.of_its_class > 2 && 2 * contents.of_its_class > objects);
}

}  // namespace

std::vector<DrawnUse> uses_of(const Annotations& annotations, const ReadOptions& options) {
  const std::vector<Annotation>& all = annotations.all;
  std::vector<DrawnUse> uses;
  uses.reserve(all.size());
  int64_t objects = 0;
  int64_t largest_detection = 0;
  int64_t largest_single = 0;
  for (const Annotation& each : all) {
    if (uses.emplace_back(use_by_itself(each, options)).as != DrawnAs::kObject) continue;
    ++objects;
    if (each.is_detected()) largest_detection = std::max(largest_detection, each.pixels);
    if (each.kind != Kind::kCrowd) largest_single = std::max(largest_single, each.pixels);
  }
  const std::vector<Contents> contents = contents_of(all, uses);
  for (size_t i = 0; i < all.size(); ++i) {
    DrawnAs& as = uses[i].as;
    if (as == DrawnAs::kRegion || as == DrawnAs::kBackground || as == DrawnAs::kUnknown) continue;
    // Where detections are the objects, a large annotation is a part that was not searched.
    const int64_t limit =
        all[i].kind == Kind::kCrowd ? 2 * largest_single : kMuchLarger * largest_detection;
    if (is_parent(all[i], contents[i], objects)) {
      as = options.regions.empty() ? DrawnAs::kParent : DrawnAs::kUnused;
    } else if (as == DrawnAs::kObject && limit > 0 && all[i].pixels > limit) {
      as = DrawnAs::kUnknown;
    }
  }
  return uses;
}

}  // namespace starfeed

#include "server/loading/outlines/outline_uses.h"

#include <algorithm>

#include "kernels/plan/sample_plan.h"

namespace starfeed {
namespace {

using Kind = Annotation::Kind;

constexpr int64_t kMuchLarger = 10;

OutlineUse use_by_itself(const Annotation& annotation, const ReadOptions& options) {
  const auto fits = [&](const std::string& word) { return annotation.is_called(word); };
  const bool wants_nuclei = options.cell_part == CellPart::kNucleus;
  if (annotation.kind == (wants_nuclei ? Kind::kCell : Kind::kNucleus))
    return {OutlineRole::kUnused};
  if (!annotation.is_detected() && std::ranges::any_of(options.regions, fits))
    return {OutlineRole::kRegion};
  if (annotation.kind == Kind::kFrame) return {OutlineRole::kUnused};
  if (annotation.kind == Kind::kBackground || std::ranges::any_of(options.background, fits))
    return {OutlineRole::kBackground};
  if (annotation.kind == Kind::kBox ||
      (wants_nuclei && annotation.kind == Kind::kCellWithoutNucleus))
    return {OutlineRole::kUnknown};
  const std::vector<std::string>& names = options.class_names;
  if (const auto name = std::ranges::find_if(names, fits); name != names.end())
    return {OutlineRole::kObject, static_cast<int32_t>(name - names.begin()) + 1};
  if (fits("Ignore*") || fits("Ignore") || annotation.is_starred) return {OutlineRole::kIgnored};
  if (fits("Background")) return {OutlineRole::kBackground};
  const bool is_kept = names.empty() || annotation.label() == kUnclassified;
  return {is_kept ? OutlineRole::kObject : OutlineRole::kUnlisted, kNoClass};
}

// The objects within an outline, at any depth.
struct Contents {
  int64_t detections = 0;
  int64_t much_smaller = 0;
  int64_t of_its_class = 0;  // Among those.
};

std::vector<Contents> contents_of(const std::vector<Annotation>& all,
                                  const std::vector<OutlineUse>& uses) {
  const std::vector<int> holders = find_holders(all);
  std::vector<Contents> contents(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (uses[i].role != OutlineRole::kObject) continue;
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

// With `large_are_few`, the annotations that dwarf the detections are too few to be the objects.
bool is_parent(const Annotation& annotation, const Contents& contents, bool is_listed,
               bool large_are_few) {
  constexpr int64_t kMany = 10;
  if (annotation.is_detected() || annotation.is_called("Ignore*") || annotation.is_called("Ignore"))
    return false;
  // A cell may have been drawn over one detection, or hold a few spots.
  if (contents.of_its_class > 2 ||
      (contents.much_smaller > 2 && annotation.label() == kUnclassified && !is_listed))
    return true;
  if (is_listed) return contents.detections > kMany && large_are_few;
  if (annotation.kind == Kind::kFrame || annotation.is_starred)
    return contents.detections + contents.much_smaller > 0;
  return contents.detections > 2 || (large_are_few && contents.detections > 0 &&
                                     contents.detections + contents.much_smaller > 1);
}

}  // namespace

std::vector<OutlineUse> uses_of(const Annotations& annotations, const ReadOptions& options) {
  const std::vector<Annotation>& all = annotations.all;
  std::vector<OutlineUse> uses;
  uses.reserve(all.size());
  int64_t detections = 0;
  for (const Annotation& each : all) {
    if (uses.emplace_back(use_by_itself(each, options)).role == OutlineRole::kObject &&
        each.is_detected())
      ++detections;
  }
  // A crowd is far larger than an object, and so is an annotation in which nothing was detected.
  const auto is_large = [&](const Annotation& each) {
    const int64_t object = annotations.largest_elsewhere;
    return object > 0 && each.pixels > (each.kind == Kind::kCrowd ? 2 : kMuchLarger) * object;
  };
  const bool large_are_few =
      std::ranges::count_if(all, is_large) <= std::max<int64_t>(3, detections / 3);
  const std::vector<Contents> contents = contents_of(all, uses);
  for (size_t i = 0; i < all.size(); ++i) {
    OutlineRole& role = uses[i].role;
    if (role == OutlineRole::kRegion || role == OutlineRole::kBackground ||
        role == OutlineRole::kUnknown)
      continue;
    const bool is_listed = uses[i].class_number > 0;
    if (all[i].kind != Kind::kCrowd && is_parent(all[i], contents[i], is_listed, large_are_few)) {
      role = options.regions.empty() ? OutlineRole::kParent : OutlineRole::kUnused;
    } else if (role == OutlineRole::kObject && is_large(all[i]) &&
               (all[i].kind == Kind::kCrowd || (large_are_few && !is_listed))) {
      role = OutlineRole::kUnknown;
    }
  }
  return uses;
}

}  // namespace starfeed

#include "server/loading/outlines/outline_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace starfeed {
namespace {

struct Nesting {
  int64_t held = 0;  // Much smaller outlines, at any depth.
  std::map<std::string, int64_t> within;
};

using Nestings = std::map<std::string, Nesting>;

void count_nesting(const std::vector<Annotation>& all, const std::vector<bool>& counts,
                   Nestings& nestings) {
  constexpr int kMuchSmaller = 20;
  constexpr int kDeepest = 4;
  const std::vector<int> holders = find_holders(all);
  for (size_t i = 0; i < all.size(); ++i) {
    if (!counts[i]) continue;
    Nesting& nesting = nestings[std::string(all[i].label())];
    if (holders[i] >= 0 && counts[holders[i]])
      ++nesting.within[std::string(all[holders[i]].label())];
    for (int outer = holders[i], depth = 0; outer >= 0 && depth < kDeepest;
         outer = holders[outer], ++depth) {
      if (counts[outer] && all[outer].pixels >= kMuchSmaller * all[i].pixels)
        ++nestings[std::string(all[outer].label())].held;
    }
  }
}

// A nucleus may hold a few spots, but a region holds many objects, and most of them.
void judge_nesting(const Nestings& nestings, OutlineSurvey& survey) {
  constexpr int kFewestHeld = 3;
  int64_t total = 0;
  for (const auto& entry : survey.labels) total += entry.second.outlines;
  for (auto& [name, label] : survey.labels) {
    const Nesting& nesting = nestings.at(name);
    label.looks_like_regions =
        nesting.held >= kFewestHeld * label.outlines && 3 * nesting.held >= total - label.outlines;
  }
  for (auto& [name, label] : survey.labels) {
    int64_t inside = 0;
    int64_t most = 0;
    for (const auto& [other, count] : nestings.at(name).within) {
      if (other == name || survey.labels.at(other).looks_like_regions) continue;
      inside += count;
      if (count > std::exchange(most, std::max(most, count))) label.lies_within = other;
    }
    if (2 * inside <= label.outlines) label.lies_within.clear();
  }
}

std::string some_of(const std::vector<std::string>& words) {
  constexpr size_t kMost = 20;
  return fmt::format("{}{}", fmt::join(std::span(words).first(std::min(words.size(), kMost)), ", "),
                     words.size() > kMost ? ", ..." : "");
}

}  // namespace

OutlineSurvey::OutlineSurvey(std::span<const AnnotatedPair> pairs) {
  using Kind = Annotation::Kind;
  Nestings nestings;
  for (const AnnotatedPair& pair : pairs) {
    if (!pair.annotations) continue;
    skipped += pair.annotations->skipped;
    const std::vector<Annotation>& all = pair.annotations->all;
    std::vector<bool> counts(all.size());
    std::set<std::pair<Plane, std::string_view>> seen;
    for (size_t i = 0; i < all.size(); ++i) {
      const Annotation& each = all[i];
      const OutlineRole role = pair.uses[i].role;
      has_nuclei = has_nuclei || each.kind == Kind::kNucleus;
      boxes += each.kind == Kind::kBox ? 1 : 0;
      parents += role == OutlineRole::kParent ? 1 : 0;
      // A parent may have the class of its objects, which says nothing about those.
      counts[i] = each.kind != Kind::kNucleus && each.kind != Kind::kBox &&
                  each.kind != Kind::kFrame &&
                  (each.is_detected() || each.is_starred ||
                   (role != OutlineRole::kParent && role != OutlineRole::kUnused &&
                    role != OutlineRole::kUnknown));
      if (!counts[i]) continue;
      const auto entry = labels.try_emplace(std::string(each.label())).first;
      Label& label = entry->second;
      ++label.outlines;
      label.unlisted += role == OutlineRole::kUnlisted ? 1 : 0;
      label.is_unexplained |= (role == OutlineRole::kObject && pair.uses[i].class_number <= 0) ||
                              (role == OutlineRole::kUnlisted && pair.options.regions.empty());
      label.is_ignored =
          role == OutlineRole::kIgnored || role == OutlineRole::kBackground || each.is_starred;
      const bool recurs = !seen.emplace(each.plane, entry->first).second;
      label.is_kind |= entry->first != kUnclassified && !label.is_ignored &&
                       (recurs || (!each.class_name.empty() && each.object != each.class_name));
    }
    count_nesting(all, counts, nestings);
  }
  judge_nesting(nestings, *this);
  std::vector<std::string> unlisted;
  for (const auto& [name, label] : labels) {
    if (label.unlisted > 0) unlisted.push_back(fmt::format("{} ({})", name, label.unlisted));
  }
  if (boxes > 0) {
    warnings.push_back(
        fmt::format("{} marked by a box or a point alone, so nothing is learnt there: outline "
                    "them, to use them",
                    boxes == 1 ? "1 object is" : fmt::format("{} objects are", boxes)));
  }
  if (unlisted.empty()) return;
  warnings.push_back(fmt::format(
      "data.class_names does not list {}, so nothing is learnt in those outlines: add the classes "
      "that are objects, and list those that are not in data.background",
      some_of(unlisted)));
}

void check_outline_names(std::span<const AnnotatedPair> pairs, const OutlineSurvey& survey) {
  const auto outlined = std::ranges::find_if(pairs, &FilePair::has_outlines);
  if (outlined == pairs.end()) {
    if (pairs.empty() || pairs[0].options.regions.empty()) return;
    throw ConfigError(
        "data.regions names annotations, but {} is a label image: remove the key, and give what "
        "is not labelled the value of data.ignore_label.",
        pairs[0].mask.string());
  }
  if (survey.labels.empty() && std::ranges::all_of(pairs, &FilePair::has_outlines)) {
    throw DataError(
        "{} has no outline, nor has any other file: points, lines and COCO's boxes do not count. "
        "Draw around the objects, and export those as polygons or masks.",
        outlined->mask.string());
  }
  for (const auto& [name, label] : survey.labels) {
    if (!label.looks_like_regions || !label.is_unexplained) continue;
    throw ConfigError(
        "the outlines that are {0} hold many smaller ones. If they mark what is labelled, draw one "
        "in every image, and set data.regions: {0}. Otherwise list them in "
        "data.class_names if they are objects, or in data.background.",
        name);
  }
  const auto has_bare_cells = [](const AnnotatedPair& pair) {
    return pair.annotations && pair.options.cell_part == CellPart::kNucleus &&
           std::ranges::count(pair.annotations->all, Annotation::Kind::kCellWithoutNucleus,
                              &Annotation::kind) > 0;
  };
  if (!survey.has_nuclei && std::ranges::any_of(pairs, has_bare_cells)) {
    throw ConfigError(
        "data.cell_part is nucleus, but no cell in {} or the other files has one: remove the key.",
        outlined->mask.string());
  }
  // Label images give classes by their numbers.
  if (std::ranges::any_of(pairs, [](const AnnotatedPair& pair) { return !pair.classes.empty(); }))
    return;
  for (const std::string& name : outlined->options.class_names) {
    const auto has_it = [&](const AnnotatedPair& pair) {
      return pair.annotations &&
             std::ranges::any_of(pair.annotations->all,
                                 [&](const Annotation& each) { return each.is_called(name); });
    };
    if (std::ranges::any_of(pairs, has_it)) continue;
    std::vector<std::string> known;
    known.reserve(survey.labels.size());
    for (const auto& entry : survey.labels) known.push_back(entry.first);
    throw ConfigError(
        "data.class_names has {}, but no outline in {} or the other files has that class or name. "
        "They have [{}]: correct its spelling, or remove it.",
        name, outlined->mask.string(), some_of(known));
  }
}

}  // namespace starfeed

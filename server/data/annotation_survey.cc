#include "server/data/annotation_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "server/data/coco_index.h"
#include "server/data/data_files.h"
#include "server/data/outline_uses.h"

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
    Nesting& own = nestings[std::string(all[i].label())];
    if (holders[i] >= 0 && counts[holders[i]]) ++own.within[std::string(all[holders[i]].label())];
    for (int outer = holders[i], depth = 0; outer >= 0 && depth < kDeepest;
         outer = holders[outer], ++depth) {
      if (counts[outer] && all[outer].pixels >= kMuchSmaller * all[i].pixels)
        ++nestings[std::string(all[outer].label())].held;
    }
  }
}

// A nucleus may hold a few spots, but a region holds many objects, and most of them.
void judge_nesting(const Nestings& nestings, AnnotationSurvey& survey) {
  constexpr int kFewestHeld = 3;
  int64_t total = 0;
  for (const auto& entry : survey.labels) total += entry.second.outlines;
  for (auto& [name, label] : survey.labels) {
    const Nesting& own = nestings.at(name);
    label.looks_like_regions =
        own.held >= kFewestHeld * label.outlines && 3 * own.held >= total - label.outlines;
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

void attach_annotations(std::vector<FilePair>& pairs, ThreadPool& pool, Problems& problems) {
  std::vector<std::shared_ptr<Annotations>> read(pairs.size());
  pool.parallel_for(std::ssize(pairs), 1, [&](int64_t i, int64_t /*end*/) {
    FilePair& pair = pairs[i];
    if (!pair.is_drawn() || pair.format == AnnotationFormat::kCoco) return;
    attempt_with(pair, problems, [&] {
      pair.annotations = read[i] =
          std::make_shared<Annotations>(read_annotations(pair.mask, *pair.format));
      read[i]->settle_polygons(pair.options.mask_kind != MaskKind::kLabels);
    });
  });
  std::erase(read, nullptr);
  int64_t largest = 0;
  for (const auto& each : read)
    largest = std::max(largest, each->largest(&Annotation::is_detected));
  for (const auto& each : read) each->largest_elsewhere = largest;
  std::map<std::filesystem::path, CocoIndex> indices;  // For a manifest's rows.
  for (FilePair& pair : pairs) {
    attempt_with(pair, problems, [&] {
      if (pair.format != AnnotationFormat::kCoco || pair.annotations) return;
      pair.annotations = indices.try_emplace(pair.mask, pair.mask).first->second.find(pair.image);
      if (pair.annotations) return;
      throw DataError("{} does not list {}: correct the manifest's row.", pair.mask.string(),
                      pair.image.string());
    });
  }
  std::erase_if(pairs, [](const FilePair& pair) { return pair.is_drawn() && !pair.annotations; });
}

AnnotationSurvey::AnnotationSurvey(std::span<const FilePair> pairs) {
  using Kind = Annotation::Kind;
  Nestings nestings;
  for (const FilePair& pair : pairs) {
    if (!pair.annotations) continue;
    skipped += pair.annotations->skipped;
    const std::vector<Annotation>& all = pair.annotations->all;
    const std::vector<DrawnUse> uses = uses_of(*pair.annotations, pair.options);
    std::vector<bool> counts(all.size());
    std::set<std::pair<Plane, std::string_view>> seen;
    for (size_t i = 0; i < all.size(); ++i) {
      const Annotation& each = all[i];
      const DrawnAs as = uses[i].as;
      has_nuclei = has_nuclei || each.kind == Kind::kNucleus;
      boxes += each.kind == Kind::kBox ? 1 : 0;
      parents += as == DrawnAs::kParent ? 1 : 0;
      // A parent may have the class of its objects, which says nothing about those.
      counts[i] = each.kind != Kind::kNucleus && each.kind != Kind::kBox &&
                  each.kind != Kind::kFrame &&
                  (each.is_detected() || each.is_starred ||
                   (as != DrawnAs::kParent && as != DrawnAs::kUnused && as != DrawnAs::kUnknown));
      if (!counts[i]) continue;
      const auto entry = labels.try_emplace(std::string(each.label())).first;
      Label& label = entry->second;
      ++label.outlines;
      label.unlisted += as == DrawnAs::kUnlisted ? 1 : 0;
      label.is_unexplained |= (as == DrawnAs::kObject && uses[i].class_number <= 0) ||
                              (as == DrawnAs::kUnlisted && pair.options.regions.empty());
      label.is_ignored = as == DrawnAs::kIgnored || as == DrawnAs::kBackground || each.is_starred;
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

void check_drawn_names(std::span<const FilePair> pairs, const AnnotationSurvey& survey) {
  const auto drawn = std::ranges::find_if(pairs, &FilePair::is_drawn);
  if (drawn == pairs.end()) {
    if (pairs.empty() || pairs[0].options.regions.empty()) return;
    throw ConfigError(
        "data.regions names annotations, but {} is a label image: remove the key, and give what "
        "is not labelled the value of data.ignore_label.",
        pairs[0].mask.string());
  }
  if (survey.labels.empty() && std::ranges::all_of(pairs, &FilePair::is_drawn)) {
    throw DataError(
        "{} has no outline, nor has any other file: points, lines and COCO's boxes do not count. "
        "Draw around the objects, and export those as polygons or masks.",
        drawn->mask.string());
  }
  for (const auto& [name, label] : survey.labels) {
    if (!label.looks_like_regions || !label.is_unexplained) continue;
    throw ConfigError(
        "the outlines that are {0} hold many smaller ones. If they mark what is labelled, draw one "
        "in every image, and set data.regions: {0}. Otherwise list them in "
        "data.class_names if they are objects, or in data.background.",
        name);
  }
  const auto has_bare_cells = [](const FilePair& pair) {
    return pair.annotations && pair.options.cell_part == CellPart::kNucleus &&
           std::ranges::count(pair.annotations->all, Annotation::Kind::kCellWithoutNucleus,
                              &Annotation::kind) > 0;
  };
  if (!survey.has_nuclei && std::ranges::any_of(pairs, has_bare_cells)) {
    throw ConfigError(
        "data.cell_part is nucleus, but no cell in {} or the other files has one: remove the key.",
        drawn->mask.string());
  }
  // Label images give classes by their numbers.
  if (std::ranges::any_of(pairs, [](const FilePair& pair) { return !pair.classes.empty(); }))
    return;
  for (const std::string& name : drawn->options.class_names) {
    const auto has_it = [&](const FilePair& pair) {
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
        name, drawn->mask.string(), some_of(known));
  }
}

}  // namespace starfeed

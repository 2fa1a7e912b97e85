#include "server/data/annotation_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "server/data/coco_index.h"
#include "server/data/data_files.h"
#include "server/data/drawn_objects.h"

namespace starfeed {
namespace {

struct Nesting {
  int64_t held = 0;  // Much smaller outlines, at any depth.
  std::map<std::string, int64_t> within;
};

using Nestings = std::map<std::string, Nesting>;

void count_nesting(const FilePair& pair, Nestings& nestings) {
  constexpr int kMuchSmaller = 20;
  constexpr int kDeepest = 4;
  const std::vector<Annotation>& all = pair.annotations->all;
  const std::vector<int> holders = find_holders(all);
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].kind == Annotation::Kind::kNucleus) continue;
    Nesting& own = nestings[std::string(all[i].label())];
    if (holders[i] >= 0) ++own.within[std::string(all[holders[i]].label())];
    for (int outer = holders[i], depth = 0; outer >= 0 && depth < kDeepest;
         outer = holders[outer], ++depth) {
      if (all[outer].pixels >= kMuchSmaller * all[i].pixels)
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
    if (own.within.contains(name) && own.within.at(name) > 10 && 2 * own.held > label.outlines) {
      survey.warnings.push_back(fmt::format(
          "some outlines that are {} hold many others of their kind, and are taken as objects: if "
          "they are regions, give them a class or a name of their own, and set data.regions",
          name));
    }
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
  pool.parallel_for(std::ssize(pairs), 1, [&](int64_t i, int64_t /*end*/) {
    FilePair& pair = pairs[i];
    if (!pair.is_drawn() || pair.format == AnnotationFormat::kCoco) return;
    attempt_with(pair, problems, [&] {
      pair.annotations = std::make_shared<Annotations>(read_annotations(pair.mask, *pair.format));
    });
  });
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
  Nestings nestings;
  std::set<std::string> objects;
  for (const FilePair& pair : pairs) {
    if (!pair.annotations) continue;
    skipped += pair.annotations->skipped;
    // COCO lists empty images on purpose.
    if (pair.annotations->all.empty() &&
        (pair.format != AnnotationFormat::kCoco || pair.annotations->skipped > 0)) {
      warnings.push_back(fmt::format(
          "{} has no outline for {}, so all of it is learnt as background: remove the image, "
          "unless it is empty",
          pair.mask.string(), pair.name));
    }
    count_nesting(pair, nestings);
    std::set<std::pair<Plane, std::string_view>> seen;
    for (const Annotation& each : pair.annotations->all) {
      has_nuclei = has_nuclei || each.kind == Annotation::Kind::kNucleus;
      if (each.kind == Annotation::Kind::kNucleus) continue;
      const DrawnAs as = use_of(each, pair.options).as;
      const auto entry = labels.try_emplace(std::string(each.label())).first;
      Label& label = entry->second;
      ++label.outlines;
      label.left_out += as == DrawnAs::kLeftOut ? 1 : 0;
      label.is_ignored = as == DrawnAs::kIgnored;
      const bool recurs = !seen.emplace(each.plane, entry->first).second;
      label.is_kind |= entry->first != kUnclassified && as != DrawnAs::kIgnored &&
                       (recurs || (!each.class_name.empty() && each.object != each.class_name));
      if (as == DrawnAs::kObject) objects.insert(entry->first);
    }
  }
  judge_nesting(nestings, *this);
  std::vector<std::string> left_out;
  for (const auto& [name, label] : labels) {
    if (label.left_out > 0) left_out.push_back(fmt::format("{} ({})", name, label.left_out));
    if (!label.looks_like_regions || !objects.contains(name)) continue;
    warnings.push_back(fmt::format(
        "the outlines that are {0} hold many smaller ones, and are taken as objects: if they mark "
        "what is labelled, draw one in every image, and set data.regions: {0}",
        name));
  }
  if (left_out.empty()) return;
  warnings.push_back(fmt::format(
      "data.class_names does not list {}, whose outlines are left out, and so learnt as what lies "
      "around them: add those that are objects",
      some_of(left_out)));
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

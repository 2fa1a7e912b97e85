#include "server/init/propose_outline_keys.h"

#include <spdlog/spdlog.h>

#include "server/loading/outlines/outline_survey.h"

namespace starfeed {
namespace {

struct OutlineKeys {
  explicit OutlineKeys(const OutlineSurvey& survey) {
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

  std::vector<std::string> regions;
  std::vector<std::string> class_names;  // The commonest first. None, if there is only one kind.
  std::vector<std::string> parts;        // Kinds that lie within others, and are no objects.
};

}  // namespace

void propose_outline_keys(std::span<const AnnotatedPair> pairs, Draft& draft) {
  const OutlineSurvey survey(pairs);
  const OutlineKeys keys(survey);
  std::vector<std::string> seen;
  for (const auto& [name, label] : survey.labels) {
    if (label.is_kind || label.looks_like_regions || name == kUnclassified)
      seen.push_back(fmt::format("{} ({})", name, label.outlines));
  }
  if (!seen.empty()) spdlog::info("the outlines are {}", fmt::join(seen, ", "));
  if (!keys.regions.empty())
    draft.propose(
        {"data.regions", quoted_list(keys.regions), "they hold the others; only they are learnt"});
  // All images must have classes, or none.
  const auto has_named_outlines = [](const FilePair& pair) {
    return pair.has_outlines() && pair.classes.empty();
  };
  if (!keys.class_names.empty() && std::ranges::all_of(pairs, has_named_outlines)) {
    draft.propose({"data.class_names", quoted_list(keys.class_names),
                   "a kind that is not listed is ignored"});
    if (!keys.parts.empty())
      draft.propose({"data.background", quoted_list(keys.parts),
                     "they lie within the others, and are no objects"});
  }
  if (survey.has_nuclei) draft.propose({"data.cell_part", "cell", "or nucleus"});
}

}  // namespace starfeed

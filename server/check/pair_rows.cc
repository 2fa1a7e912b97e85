#include "server/check/pair_rows.h"

#include "server/check/faults/find_faults.h"
#include "server/dataset/statistics.h"

namespace starfeed {
namespace {

void add_to(Json& count, int64_t more) {
  count = (count.is_null() ? 0 : count.get<int64_t>()) + more;
}

Json row_of(const LoadedPair& pair, const Verdict& verdict) {
  const AnnotatedPair& files = pair.files;
  Json row{{"name", printable(files.name)},
           {"image", printable(files.image.string())},
           {"mask", printable(files.mask.string())},
           {"split", name_of(pair.split)},
           {"ignored_share", verdict.ignored_share()},
           {"fit", verdict.fit ? Json(*verdict.fit) : Json()}};
  Json faults = Json::array();
  Json warnings = Json::array();
  if (pair.frames.empty()) warnings.push_back("it cannot be loaded: see the errors");
  int64_t objects = 0;
  for (const SourceImage& frame : pair.frames) {
    objects += frame.mask.object_count();
    if (!frame.doubt.empty() && !frame.is_left_out && warnings.empty())
      warnings.push_back(printable(frame.doubt));
    for (const std::string& warning : frame.warnings) warnings.push_back(printable(warning));
  }
  for (const Fault& fault : verdict.faults) {
    faults.push_back(fault.kind);
    if (!fault.text.empty()) warnings.push_back(printable(fault.text));
  }
  row["labelled_objects"] = objects;
  row["faults"] = std::move(faults);
  row["warnings"] = std::move(warnings);
  if (files.annotations) {
    const OutlineSurvey outlines({&files, 1});
    for (const auto& [name, label] : outlines.labels) row["outlines"][name] = label.outlines;
    row["skipped_outlines"] = outlines.skipped;
  }
  return row;
}

void count_training_image(const SourceImage& image, const Dataset& data, const Recipe& recipe,
                          Json& row) {
  const DataStatistics statistics({&image, 1});
  const auto widen = [&](const char* key, const Vec3& least, const Vec3& most) {
    Json& range = row[key];
    for (int i = 0; i < recipe.dimensions; ++i) {
      const int axis = 3 - recipe.dimensions + i;
      if (Json& size = range["min"][i]; size.is_null() || size > least[axis]) size = least[axis];
      if (Json& size = range["max"][i]; size.is_null() || size < most[axis]) size = most[axis];
    }
  };
  add_to(row["images"]["empty"], statistics.empty_images);
  add_to(row["objects"], std::ssize(statistics.extents));
  add_to(row["objects_larger_than_patch"], statistics.objects_larger_than(recipe.patch));
  widen("image_size", statistics.smallest_image, statistics.largest_image);
  if (!statistics.extents.empty())
    widen("object_size", statistics.extents_at(0), statistics.extents_at(1));
  for (const auto& [number, count] : statistics.objects_by_class)
    add_to(row["classes"][data.facts.class_name(number)], count);
}

}  // namespace

void judge_pairs(std::span<const LoadedPair> pairs, const Config& config, ThreadPool& pool,
                 Report& report) {
  const std::vector<Verdict> verdicts = find_faults(pairs, config, pool);
  const std::vector<SourceFacts> sources = config.declared_facts().sources;
  Verdict total;
  int64_t with_ignored = 0;
  int64_t doubtful = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    report.files.push_back(row_of(pairs[i], verdicts[i]));
    if (sources.size() > 1) report.files.back()["source"] = sources[pairs[i].files.source].name;
    for (const Fault& fault : verdicts[i].faults) {
      if (fault.text.empty()) continue;
      report.warnings.push_back(fmt::format("{}: {}", pairs[i].files.image.string(), fault.text));
    }
    total.pixels += verdicts[i].pixels;
    total.ignored_pixels += verdicts[i].ignored_pixels;
    with_ignored += verdicts[i].ignored_pixels > 0 ? 1 : 0;
    doubtful += report.is_doubtful(i) ? 1 : 0;
  }
  if (pairs.empty()) return;
  if (const std::optional<double> fit = poor_usual_fit(verdicts)) {
    report.warnings.push_back(fmt::format(
        "most masks hardly fit their images ({:.2f}, where 0.6 or more is usual): see with --html "
        "that each image has its own mask, the right way round",
        *fit));
  }
  report.add("pairs", {{"all", pairs.size()}, {"doubtful", doubtful}}, "pairs",
             fmt::format("{}, of which {} doubtful", pairs.size(),
                         doubtful == 1 ? "1 is" : fmt::format("{} are", doubtful)));
  report.add("ignored_share", total.ignored_share(), "ignored",
             with_ignored == 0
                 ? "no pixel"
                 : fmt::format("{:.3g} % of the pixels, in {}", 100 * total.ignored_share(),
                               count_of(with_ignored, "pair")));
}

void count_by_pair(const Dataset& data, const Recipe& recipe, Report& report) {
  for (Json& row : report.files) {
    row["images"] = {{"train", 0}, {"validation", 0}, {"test", 0}, {"empty", 0}};
    row["objects"] = row["objects_larger_than_patch"] = row["overlaps"] = 0;
  }
  for (size_t split = 0; split < data.splits().size(); ++split) {
    for (const SourceImage& image : *data.splits()[split]) {
      Json& row = report.files.at(image.pair);
      add_to(row["images"][std::string(name_of(kSplits[split]))], 1);
      add_to(row["overlaps"], image.overlaps);
      if (static_cast<Split>(split) == Split::kTrain)
        count_training_image(image, data, recipe, row);
    }
  }
}

}  // namespace starfeed

#include "server/check/summary.h"

#include <fmt/format.h>

#include "server/config/presets.h"
#include "server/config/targets/targets.h"

namespace starfeed {

namespace {

std::vector<Advice> advice_on(const Dataset& data, const DataStatistics& statistics,
                              const Recipe& recipe) {
  if (statistics.extents.empty()) return {};
  const TrainingObjects objects{statistics.extents_at(0.5),
                                sample_shapes(data.train, recipe.dimensions)};
  std::vector<Advice> all;
  for (const TargetKind& kind : target_kinds()) {
    if (kind.judge != nullptr) all.push_back(kind.judge(objects, recipe));
  }
  return all;
}

void describe_sources(const Dataset& data, Report& report) {
  const std::vector<SourceFacts>& sources = data.facts.sources;
  for (int i = 0; sources.size() > 1 && i < std::ssize(sources); ++i) {
    const auto [train, validation, test, unlabelled] = data.image_counts_of(i);
    int64_t objects = 0;
    std::vector<Extents> medians;
    for (const SourceImage& image : data.train) {
      if (image.source != i) continue;
      objects += image.mask.object_count();
      if (const auto extents = image.median_extents()) medians.push_back(*extents);
    }
    Json& facts = report.facts["sources"].emplace_back(Json{{"name", sources[i].name},
                                                            {"images",
                                                             {{"train", train},
                                                              {"validation", validation},
                                                              {"test", test},
                                                              {"unlabelled", unlabelled}}},
                                                            {"objects", objects}});
    std::string text = sources[i].name + ": " + data.describe_source(i);
    if (const std::optional<Extents> median = median_of(std::move(medians))) {
      facts["diameter"] = diameter_of(*median);
      facts["preset"] = name_of(sources[i].kind);
      text += fmt::format("; {} of about {:.0f} pixels; {} suits", count_of(objects, "object"),
                          diameter_of(*median), name_of(sources[i].kind));
    }
    report.rows.push_back({"source", text});
  }
}

}  // namespace

void describe_images(const Dataset& data, const DataStatistics& statistics, const Recipe& recipe,
                     Report& report) {
  const auto list = [&](const Vec3& all) {
    return std::vector(recipe.spatial(all).begin(), recipe.spatial(all).end());
  };
  const auto text = [&](const Vec3& all) { return format_shape(recipe.spatial(all)); };
  Json counts{{"train", data.train.size()},
              {"validation", data.validation.size()},
              {"empty", statistics.empty_images}};
  if (!data.test.empty()) counts["test"] = data.test.size();
  const int64_t unlabelled = data.unlabelled_file_count();
  if (unlabelled > 0) counts["unlabelled"] = unlabelled;
  report.add("images", counts, "images",
             fmt::format("{} for training ({} without objects), {} for validation{}{}",
                         data.train.size(), statistics.empty_images, data.validation.size(),
                         data.test.empty() ? "" : fmt::format(", {} for testing", data.test.size()),
                         unlabelled == 0 ? "" : fmt::format(", {} unlabelled", unlabelled)));
  describe_sources(data, report);
  if (data.scale) {
    const std::span factors = std::span(*data.scale).last(recipe.dimensions);
    report.add("scale", std::vector(factors.begin(), factors.end()), "resampled",
               fmt::format("by {:.3g}; the sizes below are after that", fmt::join(factors, " x ")));
  }
  report.add(
      "image_size",
      {{"min", list(statistics.smallest_image)}, {"max", list(statistics.largest_image)}}, "size",
      fmt::format("{} to {}", text(statistics.smallest_image), text(statistics.largest_image)));
  report.add("channels", data.channels(), "channels", std::to_string(data.channels()));
  Json layers = Json::object();
  std::vector<std::string> layer_texts;
  for (const LayerFacts& layer : data.facts.layers) {
    layers[layer.name] = layer.channels;
    layer_texts.push_back(fmt::format("{} ({})", layer.name, count_of(layer.channels, "channel")));
  }
  if (!layers.empty())
    report.add("layers", layers, "layers", fmt::format("{}", fmt::join(layer_texts, ", ")));
  report.add("bytes", {{"memory", data.bytes_in_memory()}, {"cache", data.bytes_in_cache()}},
             "storage",
             fmt::format("{} in memory, {} in the cache",
                         format_bytes(static_cast<double>(data.bytes_in_memory())),
                         format_bytes(static_cast<double>(data.bytes_in_cache()))));
  const std::span voxel = std::span(statistics.voxel_size).last(recipe.dimensions);
  if (*std::min_element(voxel.begin(), voxel.end()) > 0) {
    report.add("voxel_size_um", std::vector(voxel.begin(), voxel.end()), "voxel size",
               fmt::format("{:.4g} um", fmt::join(voxel, " x ")));
  }
  report.add("objects", statistics.extents.size(), "objects",
             fmt::format("{} in training, on {:.1f} % of the pixels", statistics.extents.size(),
                         100 * statistics.foreground_share));
  if (statistics.extents.empty()) return;
  const ImageKind kind = data.facts.kind;
  const auto is_of_that_kind = [&](const SourceFacts& source) { return source.kind == kind; };
  if (std::ranges::all_of(data.facts.sources, is_of_that_kind))
    report.add("preset", name_of(kind), "preset",
               fmt::format("{} suits, as {}", name_of(kind), reason_for(kind)));
  const std::array sizes{statistics.extents_at(0), statistics.extents_at(0.5),
                         statistics.extents_at(1)};
  report.add(
      "object_size", {{"min", list(sizes[0])}, {"median", list(sizes[1])}, {"max", list(sizes[2])}},
      "object size",
      fmt::format("median {}, from {} to {}", text(sizes[1]), text(sizes[0]), text(sizes[2])));
}

void describe_annotations(const Dataset& data, Report& report) {
  constexpr size_t kMostShown = 20;
  const OutlineSurvey& survey = data.outlines;
  if (survey.labels.empty() && survey.skipped == 0) return;
  Json counts = Json::object();
  std::vector<std::string> parts;
  for (const auto& [name, label] : survey.labels) {
    counts[name] = label.outlines;
    if (parts.size() < kMostShown) parts.push_back(fmt::format("{}: {}", name, label.outlines));
  }
  if (counts.size() > kMostShown) parts.emplace_back("...");
  report.add("outlines", counts, "outlines", fmt::format("{}", fmt::join(parts, ", ")));
  report.add("skipped_outlines", survey.skipped, "skipped",
             fmt::format("{} (points, lines, and outlines without a pixel)", survey.skipped));
  if (survey.parents > 0) {
    report.add("parents", survey.parents, "regions",
               count_of(survey.parents, "outline") + " around objects; nothing is learnt outside");
  }
  int64_t overlaps = 0;
  for (const auto* split : data.splits()) {
    for (const SourceImage& image : *split) overlaps += image.overlaps;
  }
  report.add("overlaps", overlaps, "overlaps",
             count_of(overlaps, "object") + " on a larger one; the smaller wins");
}

void describe_classes(const DataStatistics& statistics, const DataFacts& facts, Report& report) {
  if (statistics.objects_by_class.empty()) return;
  Json counts = Json::object();
  std::vector<std::string> parts;
  for (const auto& [number, count] : statistics.objects_by_class) {
    const std::string name = facts.class_name(number);
    counts[name] = count;
    parts.push_back(fmt::format(
        "{}: {} ({:.1f} %)", name, count,
        100.0 * static_cast<double>(count) / static_cast<double>(statistics.extents.size())));
  }
  report.add("classes", counts, "classes", fmt::format("{}", fmt::join(parts, ", ")));
}

void describe_served_classes(const std::map<int32_t, double>& shares, const DataFacts& facts,
                             Report& report) {
  Json by_class = Json::object();
  std::vector<std::string> parts;
  for (const auto& [number, share] : shares) {
    by_class[facts.class_name(number)] = share;
    parts.push_back(fmt::format("{}: {:.1f} %", facts.class_name(number), 100 * share));
  }
  report.add("served_classes", by_class, "served",
             fmt::format("{} of the patches' object pixels", fmt::join(parts, ", ")));
}

void describe_fit(const Dataset& data, const DataStatistics& statistics, const Recipe& recipe,
                  Report& report) {
  if (recipe.dimensions == 3 && data.facts.anisotropy) {
    const Anisotropy& measured = *data.facts.anisotropy;
    report.add("anisotropy", measured, "anisotropy",
               fmt::format("[{:.3g}] by the objects' extents; the recipe has [{:.3g}]",
                           fmt::join(measured, ", "), fmt::join(recipe.anisotropy, ", ")));
    const double apart =
        measured[kZ] / measured[kX] / (recipe.anisotropy[kZ] / recipe.anisotropy[kX]);
    if (std::max(apart, 1 / apart) > 2) {
      report.warnings.emplace_back(
          "the objects are far from round under this anisotropy: set it to the voxel size, or to "
          "auto");
    }
  }
  for (const Advice& advice : advice_on(data, statistics, recipe)) {
    for (const auto& [key, value, title, text] : advice.facts)
      report.add(key.c_str(), value, title, text);
    report.warnings.insert(report.warnings.end(), advice.warnings.begin(), advice.warnings.end());
  }
  const int64_t large = statistics.objects_larger_than(recipe.patch);
  report.add("objects_larger_than_patch", large, "too large",
             fmt::format("{} for the patch of {}", count_of(large, "object"),
                         format_shape(recipe.spatial(recipe.patch))));
  if (large == 0) return;
  for (const SourceImage& image : data.train) {
    for (int32_t code = 1; code <= image.mask.object_count(); ++code) {
      const Vec3 shape = image.places[code].box.shape();
      if (fits_within(shape, recipe.patch)) continue;
      report.warnings.push_back(
          fmt::format("no patch can hold {}, such as id {} of {} ({}): enlarge patch_size",
                      count_of(large, "object"), image.mask.ids[code], image.name,
                      format_shape(recipe.spatial(shape))));
      return;
    }
  }
}

}  // namespace starfeed

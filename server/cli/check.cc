#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "kernels/cpu/cpu_backend.h"
#include "server/cli/commands.h"
#include "server/cli/table.h"
#include "server/common/atomic_write.h"
#include "server/config/all_errors.h"
#include "server/config/presets.h"
#include "server/devices/data_device.h"
#include "server/pipeline/pipeline.h"
#include "server/survey/served_classes.h"
#include "server/survey/star_fit.h"
#include "server/survey/survey.h"

namespace starfeed {
namespace {

using Json = nlohmann::ordered_json;

// Each fact goes into both forms of the report.
struct Report {
  void add(const char* key, Json value, std::string_view title, std::string text) {
    facts[key] = std::move(value);
    rows.push_back({std::string(title), std::move(text)});
  }

  Json facts = Json::object();
  std::vector<Row> rows;
  std::vector<std::string> warnings;
};

// Takes the logged warnings for the report, and lets progress through.
class WarningCollector final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  WarningCollector(spdlog::sink_ptr console, std::vector<std::string>& warnings)
      : console_(std::move(console)), warnings_(warnings) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (message.level != spdlog::level::warn) return console_->log(message);
    warnings_.emplace_back(message.payload.begin(), message.payload.end());
  }
  void flush_() override {}

 private:
  spdlog::sink_ptr console_;
  std::vector<std::string>& warnings_;
};

void describe_images(const Dataset& data, const Survey& survey, const Recipe& recipe,
                     Report& report) {
  const auto list = [&](const Vec3& all) {
    return std::vector(recipe.spatial(all).begin(), recipe.spatial(all).end());
  };
  const auto text = [&](const Vec3& all) { return format_shape(recipe.spatial(all)); };
  Json counts{{"train", data.train.size()},
              {"validation", data.validation.size()},
              {"empty", survey.empty_images}};
  if (!data.test.empty()) counts["test"] = data.test.size();
  report.add(
      "images", counts, "images",
      fmt::format("{} for training ({} without objects), {} for validation{}", data.train.size(),
                  survey.empty_images, data.validation.size(),
                  data.test.empty() ? "" : fmt::format(", {} for testing", data.test.size())));
  if (data.scale) {
    const std::span factors = std::span(*data.scale).last(recipe.dimensions);
    report.add("scale", std::vector(factors.begin(), factors.end()), "resampled",
               fmt::format("by {:.3g}; the sizes below are after that", fmt::join(factors, " x ")));
  }
  report.add("image_size",
             {{"min", list(survey.smallest_image)}, {"max", list(survey.largest_image)}}, "size",
             fmt::format("{} to {}", text(survey.smallest_image), text(survey.largest_image)));
  report.add("channels", data.channels(), "channels", std::to_string(data.channels()));
  report.add("bytes", {{"memory", data.bytes_in_memory()}, {"cache", data.bytes_in_cache()}},
             "storage",
             fmt::format("{} in memory, {} in the cache",
                         format_bytes(static_cast<double>(data.bytes_in_memory())),
                         format_bytes(static_cast<double>(data.bytes_in_cache()))));
  const std::span voxel = std::span(survey.voxel_size).last(recipe.dimensions);
  if (*std::min_element(voxel.begin(), voxel.end()) > 0) {
    report.add("voxel_size_um", std::vector(voxel.begin(), voxel.end()), "voxel size",
               fmt::format("{:.4g} um", fmt::join(voxel, " x ")));
  }
  report.add("objects", survey.extents.size(), "objects",
             fmt::format("{} in training, on {:.1f} % of the pixels", survey.extents.size(),
                         100 * survey.foreground_share));
  if (survey.extents.empty()) return;
  const ImageKind kind = data.facts.kind;
  report.add("preset", name_of(kind), "preset",
             fmt::format("{} suits, as {}", name_of(kind), reason_for(kind)));
  const std::array sizes{survey.extents_at(0), survey.extents_at(0.5), survey.extents_at(1)};
  report.add(
      "object_size", {{"min", list(sizes[0])}, {"median", list(sizes[1])}, {"max", list(sizes[2])}},
      "object size",
      fmt::format("median {}, from {} to {}", text(sizes[1]), text(sizes[0]), text(sizes[2])));
}

std::string class_called(int32_t number, const DataFacts& facts) {
  if (number > 0 && number <= std::ssize(facts.class_names)) return facts.class_names[number - 1];
  return number == kNoClass ? "none" : std::to_string(number);
}

void describe_annotations(const Dataset& data, Report& report) {
  constexpr size_t kMostShown = 20;
  const AnnotationSurvey& survey = data.annotations;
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
  int64_t overlaps = 0;
  for (const auto* split : data.splits()) {
    for (const SourceImage& image : *split) overlaps += image.overlaps;
  }
  report.add("overlaps", overlaps, "overlaps",
             count_of(overlaps, "object") + " on a larger one; the smaller wins");
}

void describe_classes(const Survey& survey, const DataFacts& facts, Report& report) {
  if (survey.objects_by_class.empty()) return;
  Json counts = Json::object();
  std::vector<std::string> parts;
  for (const auto& [number, count] : survey.objects_by_class) {
    const std::string name = class_called(number, facts);
    counts[name] = count;
    parts.push_back(fmt::format(
        "{}: {} ({:.1f} %)", name, count,
        100.0 * static_cast<double>(count) / static_cast<double>(survey.extents.size())));
  }
  report.add("classes", counts, "classes", fmt::format("{}", fmt::join(parts, ", ")));
}

void describe_served_classes(const std::map<int32_t, double>& shares, const DataFacts& facts,
                             Report& report) {
  Json by_class = Json::object();
  std::vector<std::string> parts;
  for (const auto& [number, share] : shares) {
    by_class[class_called(number, facts)] = share;
    parts.push_back(fmt::format("{}: {:.1f} %", class_called(number, facts), 100 * share));
  }
  report.add("served_classes", by_class, "served",
             fmt::format("{} of the patches' object pixels", fmt::join(parts, ", ")));
}

void describe_fit(const Dataset& data, const Survey& survey, const Recipe& recipe, Report& report) {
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
  if (const std::optional<double> fit = mean_star_fit(data.train, stardist::spec_of(recipe))) {
    report.add("mean_iou", *fit, "star fit",
               fmt::format("mean IoU {:.3f} with {} rays", *fit, recipe.stardist.ray_count));
    if (*fit < 0.8) {
      report.warnings.push_back(fmt::format(
          "{} rays rebuild the objects with a mean IoU of only {:.2f}: raise n_rays; if that "
          "does not help, the objects are not star-convex, or very small",
          recipe.stardist.ray_count, *fit));
    }
  }
  const int64_t large = survey.objects_larger_than(recipe.patch);
  report.add("objects_larger_than_patch", large, "too large",
             fmt::format("{} for the patch of {}", count_of(large, "object"),
                         format_shape(recipe.spatial(recipe.patch))));
  if (large == 0) return;
  for (const SourceImage& image : data.train) {
    for (int32_t code = 1; code <= image.mask.object_count(); ++code) {
      const Vec3 shape = image.places[code].box.shape();
      if (Box{{}, shape}.intersect({{}, recipe.patch}).shape() == shape) continue;
      report.warnings.push_back(
          fmt::format("no patch can hold {}, such as id {} of {} ({}): enlarge patch_size",
                      count_of(large, "object"), image.mask.ids[code], image.name,
                      format_shape(recipe.spatial(shape))));
      return;
    }
  }
}

void examine(const ConfigOptions& options, Problems& problems, Report& report) {
  ConfigNode settings;
  Config config;
  if (!problems.attempt([&] { settings = load_settings(options.config, options.assignments); }) ||
      !read_past_faults(settings, problems, [&] { config = read_config(settings); })) {
    return;
  }
  problems.attempt([&] { const DataDevice device(config.device); });
  ThreadPool pool(config.thread_count());
  const Dataset data = load_dataset(config, pool, logged_progress(), problems);
  for (std::string& warning : data.warnings()) report.warnings.push_back(std::move(warning));
  Recipe recipe;
  if (data.train.empty() || !read_past_faults(config.settings, problems, [&] {
        recipe = stream_recipe(config, "", data.facts);
      }))
    return;

  for (const auto* split : data.splits()) {
    for (size_t i = 0; recipe.class_count > 0 && i < split->size(); ++i) {
      problems.attempt([&] { check_classes({&(*split)[i], 1}, recipe.class_count); });
    }
  }
  const bool serves = problems.attempt([&] {
    Recipe unclassed = recipe;
    unclassed.class_count = 0;
    const std::unique_ptr<Backend> backend = cpu::make_backend(pool);
    const Pipeline trial(data, *backend, unclassed, Split::kTrain);
    for (std::string& warning : trial.warnings()) report.warnings.push_back(std::move(warning));
  });
  const Survey survey(data.train);
  describe_images(data, survey, recipe, report);
  describe_annotations(data, report);
  describe_classes(survey, data.facts, report);
  if (serves && !survey.objects_by_class.empty()) {
    problems.attempt([&] {
      describe_served_classes(served_class_shares(data, recipe, pool), data.facts, report);
    });
  }
  problems.attempt([&] { describe_fit(data, survey, recipe, report); });
}

}  // namespace

void check(const ReportOptions& options) {
  Problems problems(Problems::Mode::kCollect);
  Report report;
  spdlog::sink_ptr& sink = spdlog::default_logger()->sinks().at(0);
  const spdlog::sink_ptr console = sink;
  sink = std::make_shared<WarningCollector>(console, report.warnings);
  const std::shared_ptr<void> restore(nullptr, [&](void* /*nothing*/) { sink = console; });
  examine(options, problems, report);

  std::vector<std::string> errors;
  for (const Error& error : problems.found()) errors.emplace_back(error.what());
  std::stable_sort(errors.begin(), errors.end());  // Threads found them in any order.
  errors.erase(std::unique(errors.begin(), errors.end()), errors.end());
  for (std::string& warning : report.warnings) warning = printable(warning);
  if (options.json) {
    fmt::print("{}\n", Json{{"ok", errors.empty()},
                            {"errors", errors},
                            {"warnings", report.warnings},
                            {"data", report.facts}}
                           .dump(2));
  } else {
    print_table(report.rows);
    if (!report.rows.empty()) fmt::print("\n");
    for (const std::string& warning : report.warnings) fmt::print("warning: {}.\n", warning);
    for (const std::string& error : errors) fmt::print("error: {}\n", error);
    if (errors.empty())
      fmt::print("Ready to serve, with {}.\n", count_of(std::ssize(report.warnings), "warning"));
  }
  flush_stdout();
  if (!errors.empty())
    throw DataError("{} must be fixed first.", count_of(std::ssize(errors), "problem"));
}

}  // namespace starfeed

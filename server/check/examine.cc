#include "server/check/examine.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include "kernels/cpu/cpu_backend.h"
#include "server/check/figures.h"
#include "server/check/pair_rows.h"
#include "server/check/served_classes.h"
#include "server/check/summary.h"
#include "server/config/all_errors.h"
#include "server/dataset/load_dataset.h"
#include "server/devices/data_device.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {
namespace {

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

void fill_report(const ExamineOptions& options, Problems& problems, Report& report) {
  ConfigNode settings;
  Config config;
  if (!problems.attempt([&] { settings = load_settings(options.config, options.assignments); }) ||
      !read_past_faults(settings, problems, [&] { config = read_config(settings); })) {
    return;
  }
  problems.attempt([&] { const DataDevice device(config.device); });
  ThreadPool pool(config.thread_count());
  if (!config.has_files) {
    problems.attempt([&] { load_dataset(config, pool); });
    report.warnings.emplace_back(
        "the config has no data to check: `starfeed preview` shows its generated cells");
    return;
  }
  const LoadContext context{config, pool, problems};
  LoadedFiles loaded = load_files(context);
  problems.attempt([&] {
    judge_pairs(loaded.pairs, config, pool, report);
    if (options.makes_figures) render_thumbnails(loaded.pairs, pool, report);
  });
  const Dataset data = make_dataset(std::move(loaded), context);
  // These know a cause, so they come before what the pairs' comparison suspects.
  const std::vector<std::string> known = data.warnings();
  report.warnings.insert(report.warnings.begin(), known.begin(), known.end());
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
  const DataStatistics statistics(data.train);
  describe_images(data, statistics, recipe, report);
  describe_annotations(data, report);
  describe_classes(statistics, data.facts, report);
  if (serves && !statistics.objects_by_class.empty()) {
    problems.attempt([&] {
      describe_served_classes(served_class_shares(data, recipe, pool), data.facts, report);
    });
  }
  problems.attempt([&] { describe_fit(data, statistics, recipe, report); });
  if (options.counts_by_pair && !report.files.empty()) count_by_pair(data, recipe, report);
  if (options.makes_figures) problems.attempt([&] { add_histograms(data, statistics, report); });
}

}  // namespace

Report examine(const ExamineOptions& options) {
  Problems problems(Problems::Mode::kCollect);
  Report report;
  spdlog::sink_ptr& sink = spdlog::default_logger()->sinks().at(0);
  const spdlog::sink_ptr console = sink;
  sink = std::make_shared<WarningCollector>(console, report.warnings);
  const std::shared_ptr<void> restore(nullptr, [&](void* /*nothing*/) { sink = console; });
  fill_report(options, problems, report);

  std::vector<std::string>& errors = report.errors;
  for (const Error& error : problems.found()) errors.emplace_back(error.what());
  std::stable_sort(errors.begin(), errors.end());  // Threads found them in any order.
  errors.erase(std::unique(errors.begin(), errors.end()), errors.end());
  for (std::string& warning : report.warnings) warning = printable(warning);
  return report;
}

}  // namespace starfeed

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include "kernels/cpu/cpu_backend.h"
#include "server/cli/commands.h"
#include "server/cli/table.h"
#include "server/common/atomic_write.h"
#include "server/config/all_errors.h"
#include "server/devices/data_device.h"
#include "server/pipeline/pipeline.h"
#include "server/report/figures.h"
#include "server/report/page.h"
#include "server/report/pair_rows.h"
#include "server/report/summary.h"
#include "server/survey/served_classes.h"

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

void examine(const CheckOptions& options, Problems& problems, Report& report) {
  ConfigNode settings;
  Config config;
  if (!problems.attempt([&] { settings = load_settings(options.config, options.assignments); }) ||
      !read_past_faults(settings, problems, [&] { config = read_config(settings); })) {
    return;
  }
  problems.attempt([&] { const DataDevice device(config.device); });
  ThreadPool pool(config.thread_count());
  const Dataset data = load_dataset(config, pool, logged_progress(), problems,
                                    [&](std::span<const WholePair> pairs) {
                                      problems.attempt([&] {
                                        judge_pairs(pairs, config, pool, report);
                                        if (options.html) draw_thumbnails(pairs, pool, report);
                                      });
                                    });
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
  if (options.json && !report.files.empty()) count_by_pair(data, recipe, report);
  if (options.html) problems.attempt([&] { add_histograms(data, survey, report); });
}

void print_text(const Report& report, const CheckOptions& options) {
  print_table(report.rows);
  if (!report.rows.empty()) fmt::print("\n");
  for (const std::string& warning : report.warnings) fmt::print("warning: {}.\n", warning);
  for (const std::string& error : report.errors) fmt::print("error: {}\n", error);
  if (options.html) fmt::print("wrote {}\n", printable(options.html->string()));
  if (!report.errors.empty()) return;
  if (const int64_t doubtful = report.facts.value("/pairs/doubtful"_json_pointer, 0);
      doubtful > 0) {
    fmt::print("Look at the {} before you train{}.\n", count_of(doubtful, "doubtful pair"),
               options.html ? "" : ": --html check.html draws them");
  }
  fmt::print("Ready to serve, with {}.\n", count_of(std::ssize(report.warnings), "warning"));
}

}  // namespace

void check(const CheckOptions& options) {
  // A name that was meant as the config must not be written over.
  if (options.html && !lower_case(options.html->extension().string()).starts_with(".htm"))
    throw ConfigError("--html {}: end the page's name in .html.", options.html->string());
  Problems problems(Problems::Mode::kCollect);
  Report report;
  spdlog::sink_ptr& sink = spdlog::default_logger()->sinks().at(0);
  const spdlog::sink_ptr console = sink;
  sink = std::make_shared<WarningCollector>(console, report.warnings);
  const std::shared_ptr<void> restore(nullptr, [&](void* /*nothing*/) { sink = console; });
  examine(options, problems, report);

  std::vector<std::string>& errors = report.errors;
  for (const Error& error : problems.found()) errors.emplace_back(error.what());
  std::stable_sort(errors.begin(), errors.end());  // Threads found them in any order.
  errors.erase(std::unique(errors.begin(), errors.end()), errors.end());
  for (std::string& warning : report.warnings) warning = printable(warning);
  if (const std::error_code error =
          options.html ? replace_file(*options.html, page_of(report)) : std::error_code()) {
    throw RunError("{} cannot be written ({}): name another file after --html.",
                   options.html->string(), error.message());
  }
  if (options.json) {
    if (!report.files.empty()) report.facts["files"] = std::move(report.files);
    fmt::print("{}\n", Json{{"ok", errors.empty()},
                            {"errors", errors},
                            {"warnings", report.warnings},
                            {"data", report.facts}}
                           .dump(2));
  } else {
    print_text(report, options);
  }
  flush_stdout();
  if (!errors.empty())
    throw DataError("{} must be fixed first.", count_of(std::ssize(errors), "problem"));
}

}  // namespace starfeed

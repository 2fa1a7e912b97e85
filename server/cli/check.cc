#include "server/check/examine.h"
#include "server/check/page.h"
#include "server/cli/commands.h"
#include "server/cli/table.h"
#include "server/common/atomic_write.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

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
               options.html ? "" : ": --html check.html shows them");
  }
  fmt::print("Ready to serve, with {}.\n", count_of(std::ssize(report.warnings), "warning"));
}

}  // namespace

void check(const CheckOptions& options) {
  // A name that was meant as the config must not be written over.
  if (options.html && !lower_case(options.html->extension().string()).starts_with(".htm"))
    throw ConfigError("--html {}: end the page's name in .html.", options.html->string());
  Report report =
      examine({options.config, options.assignments, options.json, options.html.has_value()});
  const std::vector<std::string>& errors = report.errors;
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

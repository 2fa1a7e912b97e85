#include <fmt/format.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "kernels/cpu/simd.h"
#include "server/cli/commands.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

constexpr int kRefused = 2;

void choose_simd_target() {
  const char* wanted = std::getenv("STARFEED_SIMD");
  if (wanted == nullptr || *wanted == '\0' || cpu::use_simd_target(wanted)) return;
  throw ConfigError("STARFEED_SIMD is {}, which this machine cannot run: use one of {}.", wanted,
                    fmt::join(cpu::simd_targets(), ", "));
}

// starfeed.local reads this line in place of "listening on", and raises the error of that name.
void report_to_client(const Error& error) {
  const char* name = error.kind() == ErrorKind::kConfig
                         ? "ConfigError"
                         : (error.kind() == ErrorKind::kData ? "DataError" : "Error");
  fmt::print("{}: {}\n", name, error.what());
}

int run(int argc, char** argv) {
  CLI::App app("Makes StarDist training batches and streams them to training processes.",
               "starfeed");
  app.set_version_flag("--version", fmt::format("starfeed {} (cpu: {})", STARFEED_VERSION,
                                                fmt::join(cpu::simd_targets(), " ")));
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);

  ServeOptions serving;
  std::string log_level = "info";
  CLI::App* serve_command = app.add_subcommand("serve", "Load the data and serve batches");
  serve_command->add_option("CONFIG", serving.config, "A YAML file")->type_name("");
  serve_command
      ->add_option("--set", serving.assignments, "Override a key, e.g. data.validation=0.1")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  serve_command->add_option("--log-level", log_level, "How much goes to stderr")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}))
      ->capture_default_str();
  serve_command->add_flag("--private", serving.is_private)->group("");

  StatusOptions asking;
  CLI::App* status_command =
      app.add_subcommand("status", "Show a daemon's device, data, streams and throughput");
  status_command->add_option("ADDRESS", asking.address, "HOST:PORT or unix:PATH")
      ->capture_default_str();
  status_command->add_option("--timeout", asking.timeout_seconds, "Seconds to wait for an answer")
      ->check(CLI::Range(0.001, 86400.0))
      ->capture_default_str();
  status_command->add_flag("--json", asking.json, "Print JSON");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kRefused;
  }
  spdlog::set_default_logger(spdlog::stderr_color_mt("starfeed"));
  spdlog::set_pattern("%Y-%m-%d %T starfeed %^%l%$: %v");
  spdlog::set_level(spdlog::level::from_str(log_level));

  try {
    choose_simd_target();
    serve_command->parsed() ? serve(serving) : status(asking);
    return EXIT_SUCCESS;
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    serving.is_private ? report_to_client(error) : fmt::print(stderr, "error: {}\n", error.what());
    return error.kind() == ErrorKind::kOther ? EXIT_FAILURE : kRefused;
  }
}

}  // namespace
}  // namespace starfeed

int main(int argc, char** argv) {
  try {
    return starfeed::run(argc, argv);
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "error: %s\n", exception.what());
    return EXIT_FAILURE;
  }
}

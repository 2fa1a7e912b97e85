#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "kernels/base/simd.h"
#include "server/cli/commands.h"
#include "server/cli/logging.h"
#include "server/common/atomic_write.h"
#include "server/common/errors.h"
#include "server/config/config.h"
#include "server/devices/discovery.h"

namespace starfeed {
namespace {

constexpr int kRefused = 2;

void choose_simd_target() {
  const char* wanted = std::getenv("STARFEED_SIMD");
  if (wanted == nullptr || *wanted == '\0' || use_instruction_set(wanted)) return;
  throw ConfigError("STARFEED_SIMD is {}, which this machine cannot run: use one of {}.", wanted,
                    fmt::join(instruction_sets(), ", "));
}

// starfeed.local reads this line in place of "listening on", and raises the error of that name.
void report_to_client(const Error& error) {
  constexpr const char* kNames[] = {"Error", "ConfigError", "DataError", "DeviceError", "Error"};
  fmt::print("{}: {}\n", kNames[static_cast<int>(error.kind())], error.what());
}

std::string version() {
  return fmt::format("starfeed {}\ncpu: {}\nopencl: {}", STARFEED_VERSION,
                     fmt::join(instruction_sets(), " "),
                     has_opencl_module() ? "1.2 kernels, loaded on demand (see `starfeed devices`)"
                                         : "missing from this installation");
}

void add_config_options(CLI::App& command, ConfigOptions& options) {
  command.add_option("CONFIG", options.config, "A YAML file")->type_name("");
  command.add_option("--set", options.assignments, "Override a key, e.g. data.validation=0.1")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void add_options(CLI::App& command, ServeOptions& options) {
  add_config_options(command, options);
  command
      .add_option("--announce", options.announce,
                  "List the address in this file or folder, for clients of file:PATH")
      ->type_name("PATH");
  command
      .add_option("--advertise", options.advertise, "The host to announce, if not this one's name")
      ->type_name("HOST")
      ->needs("--announce");
  command.add_flag("--child", options.is_child)->group("");
  command.add_option("--file-key", options.file_keys)->group("")->allow_extra_args(false);
  command.add_flag("--private", options.is_private)->group("");
  command.add_option("--pinned", options.pinned)->group("");
}

void add_options(CLI::App& command, StatusOptions& options) {
  command.add_option("ADDRESS", options.addresses, "HOST:PORT, unix:PATH or file:PATH")
      ->capture_default_str();
  command.add_option("--token-file", options.token_file, "By default, STARFEED_TOKEN's is sent");
  command.add_flag("--tls", options.tls, "Use TLS, and trust the system's authorities");
  command.add_option("--ca", options.ca, "Use TLS, and trust this authority");
  auto* key = command.add_option("--key", options.key, "The key of --certificate");
  key->needs(
      command.add_option("--certificate", options.certificate, "For mutual TLS")->needs(key));
  command.add_option("--server-name", options.server_name, "The name in the daemons' certificates");
  command
      .add_flag("--insecure", options.insecure, "Use clear text, for daemons with insecure: true")
      ->excludes("--tls", "--ca", "--key", "--server-name");
  command.add_flag("--fleet", options.fleet, "Give a fleet's report, even for one daemon");
  command.add_flag("--check", options.check, "Fail unless every daemon is serving");
  command.add_option("--timeout", options.timeout_seconds, "Seconds to wait for an answer")
      ->check(CLI::Range(0.001, 86400.0))
      ->capture_default_str();
  command.add_flag("--json", options.json, "Print JSON");
}

void add_options(CLI::App& command, DevicesOptions& options) {
  add_config_options(command, options);
  command
      .add_option("--require", options.require,
                  "Fail unless this data_gen_device gives the CPU's answers")
      ->type_name("SPEC");
  command.add_flag("--json", options.json, "Print JSON");
}

void add_options(CLI::App& command, ReportOptions& options) {
  add_config_options(command, options);
  command.add_flag("--json", options.json, "Print JSON");
}

void add_options(CLI::App& command, InitOptions& options) {
  command.add_option("DIR", options.folder, "The folder with the images and masks")
      ->type_name("")
      ->required();
  command.add_option("-o,--output", options.output, "The config to write, or - for stdout")
      ->type_name("FILE")
      ->capture_default_str();
  command.add_option("--dimensions", options.dimensions, "2 takes the planes of stacks as images")
      ->check(CLI::Range(2, 3));
  command.add_flag("!--no-hold-out", options.holds_out, "Validate only on a folder named for it");
  command.add_option("--set", options.assignments, "State a key, e.g. data.masks=nuclei")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void add_options(CLI::App& command, CacheCommandOptions& options) {
  add_options(command, static_cast<ReportOptions&>(options));
  command.add_flag("--clear", options.clear, "Remove it all; it is made again when it is needed");
}

void add_options(CLI::App& command, CheckOptions& options) {
  add_options(command, static_cast<ReportOptions&>(options));
  command.add_option("--html", options.html, "Also write a page, with a picture of each pair")
      ->type_name("FILE.html");
}

void add_options(CLI::App& command, PreviewOptions& options) {
  add_config_options(command, options);
  command.add_option("-o,--output", options.output, "The picture to write")
      ->type_name("FILE.png")
      ->capture_default_str();
  command
      .add_option("--step", options.step,
                  "Show this step alone: a name, or e.g. 'blur: {sigma: 3}'")
      ->type_name("NAME");
  command
      .add_option(
          "--panels", options.panels,
          "The rows, e.g. source,image,outlines,prob; by default all that the targets offer")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--start", options.start, "The first sample's number")
      ->check(CLI::Range(uint64_t{0}, uint64_t{1} << 62))
      ->capture_default_str();
  command.add_option("--count", options.count, "How many samples: 6, or 2 in 3D")
      ->check(CLI::Range(1, 32));
  command.add_option("--size", options.size, "A panel's longest side: 256, or 768 for --image")
      ->check(CLI::Range(16, 4096));
  command.add_option("--split", options.split, "Where the samples or the image are from")
      ->check(CLI::IsMember({"train", "validation", "test", "unlabelled"}));
  command
      .add_option("--image", options.image,
                  "Show this whole pair instead. --start and --count then choose its frames")
      ->type_name("NAME")
      ->excludes("--step", "--panels");
  command.add_option("--model", options.model, "Take the config and recipe of this model's run")
      ->type_name("DIR")
      ->excludes("CONFIG");
  command.add_option("--batch", options.batch, "The step of that run to show, from 0")
      ->check(CLI::Range(uint64_t{0}, uint64_t{1} << 40))
      ->needs("--model")
      ->excludes("--start", "--image", "--split", "--step");
}

void add_options(CLI::App& command, BenchOptions& options) {
  add_config_options(command, options);
  command.add_option("--generated", options.generated, "Use generated data instead of a config")
      ->check(CLI::IsMember({"2d", "3d"}))
      ->excludes("CONFIG");
  command.add_option("--device", options.devices, "Compare only this one with cpu")
      ->type_name("SPEC")
      ->allow_extra_args(false);
  command.add_option("--seconds", options.seconds, "Per measurement")
      ->check(CLI::Range(0.001, 3600.0))
      ->capture_default_str();
  command.add_flag("--json", options.json, "Print JSON");
}

void add_options(CLI::App& command, ImageOptions& options) {
  command.group("");
  command.add_option("PATH", options.paths)->required();
  command.add_option("--set", options.assignments)->allow_extra_args(false);
  command.add_option("--dimensions", options.dimensions)->check(CLI::Range(2, 3));
  command.add_option("--output", options.output);
}

constexpr std::pair<std::string_view, const char*> kInPython[] = {
    {"predict", "Find the objects in images, and write masks, outlines and tables"},
    {"train", "Train a model on a folder or a config"},
    {"evaluate", "Score a model on labelled images"}};

// Every user of the machine can read a process's arguments.
void hide_secrets_in(std::span<char* const> arguments) {
  for (char* argument : arguments)
    std::strncpy(argument, without_secrets(argument).c_str(), std::strlen(argument));
}

int run(int argc, char** argv) {
  CLI::App app(
      "Makes training batches for cell segmentation and streams them to training processes.",
      "starfeed");
  app.set_version_flag("--version", version);
  app.require_subcommand(1);
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    return fmt::format("error: {}\n\n{}", printable(error.what()), failed->help());
  });

  std::function<void()> chosen;
  std::string log_level = "info";
  std::string log_format = "text";
  const auto add_command = [&](const char* name, const char* help, auto& options, auto function) {
    CLI::App& command = *app.add_subcommand(name, help);
    add_options(command, options);
    command.add_option("--log-level", log_level, "How much goes to stderr")
        ->check(CLI::IsMember({"debug", "info", "warning", "error"}))
        ->capture_default_str();
    command.add_option("--log-format", log_format, "json is one object a line")
        ->check(CLI::IsMember({"text", "json"}))
        ->capture_default_str();
    command.callback([&, function] { chosen = [&, function] { function(options); }; });
  };
  ServeOptions serving;
  StatusOptions asking;
  DevicesOptions listing;
  BenchOptions measuring;
  PreviewOptions previewing;
  InitOptions starting;
  CheckOptions checking;
  CacheCommandOptions tidying;
  ImageOptions reading;
  for (const auto& [name, help] : kInPython) {
    if (argc > 1 && argv[1] == name) run_in_python({argv + 1, argv + argc});
    app.add_subcommand(std::string(name), help);
  }
  add_command("serve", "Load the data and serve batches", serving, serve);
  add_command("init", "Write a config that fits a data folder", starting, init);
  add_command("check", "List every problem, and describe the data", checking, check);
  add_command("preview", "Show augmented patches and their targets", previewing, preview);
  add_command("status", "Show daemons' devices, data, streams and throughput", asking, status);
  add_command("devices", "List the devices and who may use them, or test one", listing, devices);
  add_command("bench", "Time each stage on each device", measuring, bench);
  add_command("cache", "Show or clear what is kept on disk", tidying, cache);
  add_command("list-images", "", reading, list_images);
  add_command("read-pixels", "", reading, read_pixels);
  app.add_subcommand("schema", "Print the config's JSON Schema, for editors")->callback([&] {
    chosen = [] { fmt::print("{}\n", config_json_schema()); };
  });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) != 0) return kRefused;
    flush_stdout();
    return EXIT_SUCCESS;
  }
  hide_secrets_in({argv, argv + argc});
  start_logging(log_level, log_format == "json");

  try {
    std::signal(SIGXFSZ,
                SIG_IGN);  // A file that grows too large is then an error like a full disk.
    choose_simd_target();
    chosen();
    flush_stdout();
    return EXIT_SUCCESS;
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    if (serving.is_child) {
      report_to_client(error);
    } else if (log_format == "json") {
      spdlog::error("{}", error.what());
    } else {
      fmt::print(stderr, "error: {}\n", error.what());
    }
    if (error.kind() == ErrorKind::kDevice) {
      std::fflush(stdout);
      std::_Exit(kRefused);  // A failed driver's exit handlers may hang.
    }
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

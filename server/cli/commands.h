// One function per subcommand. Each throws Error, which main() turns into the exit status.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include "server/init/propose_config.h"

namespace starfeed {

struct ConfigOptions {
  std::optional<std::filesystem::path> config;
  std::vector<std::string> assignments;
};

struct ServeOptions : ConfigOptions {
  std::optional<std::filesystem::path> announce;
  std::optional<std::string> advertise;
  // For the Python package: stop when stdin closes, report an error on stdout, and leave out the
  // file's keys about serving, which are for `starfeed serve`.
  bool is_child = false;
  // For the Python package: assignments that stand for a file's keys.
  std::vector<std::string> file_keys;
  // For starfeed.local: serve this user alone, on a private socket unless an assignment says where.
  bool is_private = false;
  // For starfeed.local: a list of the GPUs that the client is pinned to. They replace `auto`, and
  // add to any other training_devices.
  std::optional<std::string> pinned;
};

void serve(const ServeOptions& options);

struct StatusOptions {
  std::vector<std::string> addresses{"127.0.0.1:50051"};
  double timeout_seconds = 5;
  std::filesystem::path token_file;
  bool tls = false;
  std::filesystem::path ca;
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::string server_name;
  bool insecure = false;
  bool fleet = false;
  bool check = false;
  bool json = false;
};

void status(const StatusOptions& options);

struct DevicesOptions : ConfigOptions {
  std::optional<std::string> require;
  bool json = false;
};

void devices(const DevicesOptions& options);

struct ReportOptions : ConfigOptions {
  bool json = false;
};

struct CheckOptions : ReportOptions {
  std::optional<std::filesystem::path> html;
};

void check(const CheckOptions& options);

void init(const InitOptions& options);

struct CacheCommandOptions : ReportOptions {
  bool clear = false;
};

void cache(const CacheCommandOptions& options);

struct PreviewOptions : ConfigOptions {
  std::filesystem::path output = "preview.png";
  std::optional<std::string> step;
  std::vector<std::string> panels;
  uint64_t start = 0;
  std::optional<int> count;
  std::optional<int> size;
  std::optional<std::string> split;
  std::optional<std::string> image;
  std::optional<std::filesystem::path> model;
  std::optional<uint64_t> batch;  // Only with a model.
};

void preview(const PreviewOptions& options);

struct BenchOptions : ConfigOptions {
  std::optional<std::string> generated;  // "2d" or "3d"
  std::vector<std::string> devices;
  double seconds = 2;
  bool json = false;
};

void bench(const BenchOptions& options);

// For the Python package. The assignments are to the keys of `data` that say how to read files.
struct ImageOptions {
  std::vector<std::string> paths;
  std::vector<std::string> assignments;
  std::optional<int> dimensions;  // By default 3 if the file has several planes.
  std::string output;
};

// Prints each image's path without its extension, a stamp, its files and an empty text. Each of
// those ends in a zero byte.
void list_images(const ImageOptions& options);

// Takes one image's files. Writes its values as TZYXC, and prints how to read them, as JSON.
void read_pixels(const ImageOptions& options);

// Becomes `python -m starfeed` with these arguments.
[[noreturn]] void run_in_python(std::span<char* const> arguments);

}  // namespace starfeed

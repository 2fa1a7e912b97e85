#include "server/cache/cache.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "server/cli/commands.h"
#include "server/cli/table.h"
#include "server/config/config.h"

namespace starfeed {

void cache(const CacheCommandOptions& options) {
  const std::filesystem::path folder =
      load_device_config(options.config, options.assignments).cache_dir;
  auto entries = nlohmann::ordered_json::array();
  std::vector<Row> rows;
  uint64_t total = 0;
  for (const CachedFile& cached : list_cache(folder)) {
    if (options.clear && cached.is_in_use) {
      spdlog::info("leaving {}, which is in use", printable(cached.file.string()));
      continue;
    }
    std::error_code error;
    for (const auto& file : cached.parts.empty() ? std::vector{cached.file} : cached.parts) {
      if (options.clear && !error) std::filesystem::remove_all(file, error);
    }
    if (error) {
      throw RunError("{} cannot be removed ({}): check the folder's permissions.",
                     cached.file.string(), error.message());
    }
    total += cached.bytes;
    entries.push_back({{"file", printable(cached.file.string())},
                       {"source", printable(cached.what)},
                       {"bytes", cached.bytes}});
    rows.push_back({format_bytes(static_cast<double>(cached.bytes)), cached.what});
  }
  if (options.json) {
    const nlohmann::ordered_json report{{"folder", printable(folder.string())},
                                        {"bytes", total},
                                        {"cleared", options.clear},
                                        {"entries", entries}};
    return fmt::print("{}\n", report.dump(2));
  }
  if (!options.clear) print_table(rows);
  fmt::print("{} {} {} in {}\n", printable(folder.string()),
             options.clear ? "is cleared of" : "holds", format_bytes(static_cast<double>(total)),
             count_of(std::ssize(rows), "file"));
}

}  // namespace starfeed

// Loads pairs of files in parallel: into memory as far as memory_limit allows, and else the cache.
#pragma once

#include <functional>

#include "kernels/base/thread_pool.h"
#include "server/config/config.h"
#include "server/dataset/loaded_pair.h"
#include "server/loading/class_table.h"

namespace starfeed {

// For people. May be called from several threads at once.
using LoadProgress = std::function<void(const std::string& activity)>;

// Logs an activity every few seconds.
LoadProgress logged_progress();

struct LoadContext {
  const Config& config;
  ThreadPool& pool;
  Problems& problems;
  LoadProgress progress = logged_progress();
  double memory_in_use = 0;       // By the images that are loaded already.
  std::optional<int> channels{};  // That all must have, if the first does not decide.
  bool compares_channels = true;

  // The config's, or the machine's memory if that is less.
  double memory_limit() const;
};

using ClassTables = std::map<std::filesystem::path, ClassTable>;

// The same pairs, with their frames.
std::vector<LoadedPair> load_frames(std::vector<LoadedPair> pairs, const ClassTables& tables,
                                    const LoadContext& context);

}  // namespace starfeed

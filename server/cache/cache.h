// Data that does not fit in memory is prepared once and kept on disk in chunks.
#pragma once

#include <filesystem>
#include <vector>

#include "server/loading/load_pair.h"

namespace starfeed {

struct CacheOptions {
  std::filesystem::path cache_dir;
  size_t spill_bytes;  // A conversion keeps buffers from this size on in files.
  double memory_limit;
};

// The pair's frames, each with a store. Converts the files unless a fresh entry is there, and again
// whenever a chunk turns out to be damaged. Safe for many threads and processes. Throws DataError.
std::vector<SourceImage> load_through_cache(const AnnotatedPair& files,
                                            const Preparation& preparation,
                                            const CacheOptions& options);

struct CachedFile {
  std::filesystem::path file;
  std::string what;  // For people.
  uint64_t bytes;
  bool is_in_use = false;                      // By a conversion, or by train_arrays.
  std::vector<std::filesystem::path> parts{};  // If it stands for just these of a folder's files.
};

// All that Starfeed keeps under cache_dir, and nothing else that may be there.
std::vector<CachedFile> list_cache(const std::filesystem::path& cache_dir);

}  // namespace starfeed

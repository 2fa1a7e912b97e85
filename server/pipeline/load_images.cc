#include "server/pipeline/load_images.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "server/cache/cache.h"
#include "server/common/load_threads.h"
#include "server/common/memory_semaphore.h"
#include "server/common/resource_limits.h"
#include "server/data/data_files.h"

namespace starfeed {
namespace {

// Keeps the smallest pairs in memory, as many as leave room to load them.
struct MemoryPlan {
  MemoryPlan(const std::vector<PairSize>& sizes, double bytes)
      : in_memory(sizes.size()), room(bytes) {
    std::vector<size_t> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return sizes[a].kept < sizes[b].kept; });
    double largest = 0;
    for (const size_t i : order) {
      largest = std::max(largest, sizes[i].while_loading);
      if (sizes[i].kept + largest > room) break;
      room -= sizes[i].kept;
      in_memory[i] = true;
    }
  }

  std::vector<bool> in_memory;
  double room;  // For loading.
};

// The system's page cache then holds the one copy. Smaller data is not worth the slower reads.
bool shares_data(const Config& config, const std::vector<PairSize>& sizes) {
  if (config.shares_data) return *config.shares_data;
  double bytes = 0;
  for (const PairSize& size : sizes) bytes += size.kept;
  if (local_trainers() == 1 || bytes <= 256 << 20) return false;
  const std::filesystem::path& folder = config.device.cache_dir;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (is_local_with_room(folder, 2 * bytes)) return true;
  spdlog::warn(
      "each trainer loads its own copy of the data, as {} is no local folder with room for it: set "
      "cache_dir to a "
      "local disk",
      printable(folder.string()));
  return false;
}

void charge_objects(const FilePair& files, const std::vector<SourceImage>& frames,
                    MetadataBudget& records) {
  int64_t objects = 0;
  for (const SourceImage& frame : frames) objects += frame.mask.object_count();
  records.charge(files.mask, count_of(objects, "object"),
                 static_cast<double>(objects) * MetadataBudget::kObjectBytes);
}

}  // namespace

double memory_limit_of(const Config& config) {
  return std::min(static_cast<double>(config.memory_limit), usable_memory_bytes());
}

std::vector<std::vector<SourceImage>> load_frames(const std::vector<FilePair>& files,
                                                  const Config& config, MetadataBudget& records,
                                                  ThreadPool& pool, const LoadProgress& progress,
                                                  Problems& problems) {
  const auto for_each_pair = [&](std::string_view activity,
                                 const std::function<void(size_t)>& body) {
    std::atomic<size_t> done = 0;
    pool.parallel_for(std::ssize(files), 1, [&](int64_t i, int64_t /*end*/) {
      progress(fmt::format("{}: {} of {}", activity, done++, files.size()));
      const LoadThreads helpers(&pool);
      body(i);
    });
  };
  std::vector<PairSize> sizes(files.size());
  for_each_pair("opening images", [&](size_t i) {
    attempt_with(files[i], problems, [&] { sizes[i] = measure_pair(files[i], config.dimensions); });
  });
  for (size_t i = 0; i < files.size(); ++i) {
    const auto charge = [&] {
      records.charge(files[i].image, count_of(sizes[i].frames, "frame"), sizes[i].records);
    };
    if (!attempt_with(files[i], problems, charge)) sizes[i] = {};
  }

  const double limit = memory_limit_of(config);
  // The last quarter is for the records and conversions, and then for regions.
  const bool is_shared = shares_data(config, sizes);
  const MemoryPlan plan(sizes, is_shared ? 0 : std::min(0.75 * limit, limit - records.used()));
  MemorySemaphore loading(plan.room);
  const bool all_fit =
      std::find(plan.in_memory.begin(), plan.in_memory.end(), false) == plan.in_memory.end();
  if (!all_fit)
    spdlog::info("{} is kept in {}",
                 is_shared ? "for this host's trainers to share, the data"
                           : "the data exceeds memory_limit, so some of it",
                 printable(config.device.cache_dir.string()));
  // A conversion has about eight large buffers.
  const CacheOptions cache{
      config.device.cache_dir,
      static_cast<size_t>(std::max(limit / 8 / 8 / std::max(pool.size(), 1), 0x1p18)), limit};
  const Preparation preparation{config.data.normalize, config.data.fill_holes, config.dimensions};
  std::vector<std::vector<SourceImage>> frames(files.size());
  const auto load_into_memory = [&](size_t i) {
    const std::shared_ptr<void> room = loading.acquire(sizes[i].while_loading);
    try {
      frames[i].reserve(sizes[i].frames);
      load_pair(files[i], preparation, {limit, records, sizes[i].while_loading + quarter_of(limit)},
                [&](SourceImage frame) { frames[i].push_back(std::move(frame)); });
      return true;
    } catch (const TooManyRuns&) {
      frames[i].clear();
      return false;  // A conversion keeps them in files.
    }
  };
  for_each_pair(all_fit ? "loading images" : "loading images, or converting them for the cache",
                [&](size_t i) {
                  const bool loaded = sizes[i].kept > 0 && attempt_with(files[i], problems, [&] {
                                        if (!plan.in_memory[i] || !load_into_memory(i))
                                          frames[i] =
                                              load_through_cache(files[i], preparation, cache);
                                        charge_objects(files[i], frames[i], records);
                                      });
                  if (!loaded) frames[i] = std::vector<SourceImage>();
                });
  malloc_trim(0);  // Decoding left large, free blocks between the ones that stay.
  return frames;
}

}  // namespace starfeed

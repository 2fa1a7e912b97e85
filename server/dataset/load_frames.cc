#include "server/dataset/load_frames.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "server/cache/cache.h"
#include "server/common/load_threads.h"
#include "server/common/memory_semaphore.h"
#include "server/common/resource_limits.h"
#include "server/loading/find_excerpts.h"
#include "server/storage/paths.h"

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
      "cache_dir to a local disk",
      printable(folder.string()));
  return false;
}

class FrameLoader {
 public:
  FrameLoader(std::vector<LoadedPair>& pairs, const LoadContext& context)
      : pairs_(pairs), context_(context), config_(context.config), sizes_(pairs.size()) {}

  void measure() {
    const bool waits = std::ranges::any_of(
        pairs_, [](const LoadedPair& pair) { return is_remote(pair.files.image); });
    for_each_pair("opening images", waits ? network_pool() : context_.pool, [&](size_t i) {
      attempt_with(pairs_[i].files, context_.problems, [&] { sizes_[i] = size_of(pairs_[i]); });
    });
    for (size_t i = 0; i < pairs_.size(); ++i) {
      const auto charge = [&] {
        records_.charge(pairs_[i].files.image, count_of(sizes_[i].frames, "frame"),
                        sizes_[i].records);
      };
      if (!attempt_with(pairs_[i].files, context_.problems, charge)) sizes_[i] = {};
    }
  }

  void load() {
    const bool is_shared = shares_data(config_, sizes_);
    // The last quarter is for the records and conversions, and then for regions.
    const MemoryPlan plan(
        sizes_,
        is_shared ? 0 : std::min(0.75 * limit_, limit_ - records_.used()) - context_.memory_in_use);
    MemorySemaphore loading(plan.room);
    const bool all_fit = std::count(plan.in_memory.begin(), plan.in_memory.end(), false) == 0;
    if (!all_fit) {
      spdlog::info("{} is kept in {}",
                   is_shared ? "for this host's trainers to share, the data"
                             : "the data exceeds memory_limit, so some of it",
                   printable(config_.device.cache_dir.string()));
    }
    // A conversion has about eight large buffers.
    const double spill_bytes = std::max(limit_ / 8 / 8 / std::max(context_.pool.size(), 1), 0x1p18);
    const CacheOptions cache{config_.device.cache_dir, static_cast<size_t>(spill_bytes), limit_};
    const auto load_one = [&](size_t i) {
      LoadedPair& pair = pairs_[i];
      const bool loaded = sizes_[i].kept > 0 && attempt_with(pair.files, context_.problems, [&] {
                            if (!plan.in_memory[i] || sizes_[i].has_remote_pixels ||
                                !load_into_memory(pair, sizes_[i], loading))
                              pair.frames =
                                  load_through_cache(pair.files, preparation_of(pair), cache);
                            pair.record_bytes = sizes_[i].records + charge_objects(pair);
                          });
      if (!loaded) pair.frames = std::vector<SourceImage>();
    };
    for_each_pair(all_fit ? "loading images" : "loading images, or converting them for the cache",
                  context_.pool, load_one);
  }

 private:
  void for_each_pair(std::string_view activity, ThreadPool& pool,
                     const std::function<void(size_t)>& body) const {
    std::atomic<size_t> done = 0;
    pool.parallel_for(std::ssize(pairs_), 1, [&](int64_t i, int64_t /*end*/) {
      context_.progress(fmt::format("{}: {} of {}", activity, done++, pairs_.size()));
      const LoadThreads helpers(&context_.pool);
      body(i);
    });
  }

  Preparation preparation_of(const LoadedPair& pair) const {
    return {config_.data.fill_holes, config_.dimensions, pair.parts};
  }

  PairSize size_of(LoadedPair& pair) const {
    const PairSize size = measure_pair(pair.files, preparation_of(pair));
    if (size.kept <= 2 * kLargePixels || !pair.parts.empty() || !pair.files.excerpts.empty())
      return size;
    pair.files.excerpts = find_excerpts(pair.files, config_.dimensions);
    return measure_pair(pair.files, preparation_of(pair));
  }

  bool load_into_memory(LoadedPair& pair, const PairSize& size, MemorySemaphore& loading) const {
    const std::shared_ptr<void> room = loading.acquire(size.while_loading);
    try {
      pair.frames.reserve(size.frames);
      load_pair(pair.files, preparation_of(pair),
                {limit_, records_, size.while_loading + quarter_of(limit_)},
                [&](SourceImage frame) { pair.frames.push_back(std::move(frame)); });
      return true;
    } catch (const TooManyRuns&) {
      pair.frames.clear();
      return false;  // A conversion keeps them in files.
    }
  }

  double charge_objects(const LoadedPair& pair) {
    int64_t objects = 0;
    for (const SourceImage& frame : pair.frames) objects += frame.mask.object_count();
    const double bytes = static_cast<double>(objects) * MetadataBudget::kObjectBytes;
    records_.charge(pair.files.mask, count_of(objects, "object"), bytes);
    return bytes;
  }

  std::vector<LoadedPair>& pairs_;
  const LoadContext& context_;
  const Config& config_;
  const double limit_ = context_.memory_limit();
  MetadataBudget records_{limit_};
  std::vector<PairSize> sizes_;
};

void check_channels(const LoadedPair& pair, const std::string& other, int channels) {
  if (pair.frames[0].channels() == channels) return;
  throw DataError(
      "{} has {} but {} has {}: save all images with the same channels, or pick some with "
      "data.channels, which also takes grey or rgb.",
      pair.files.image.string(), count_of(pair.frames[0].channels(), "channel"), other, channels);
}

void complete(LoadedPair& pair, const FilePair& first, const ClassTables& tables) {
  const FilePair& files = pair.files;
  if (files.has_classes() != first.has_classes()) {
    throw DataError("only one of {} and {} has classes: give them for all images, or for none.",
                    files.image.string(), first.image.string());
  }
  for (SourceImage& image : pair.frames) {
    if (const auto table = tables.find(files.classes); table != tables.end())
      image.classes = table->second.classes_of(files, image.mask);
    image.source = files.source;
    image.weight_group = files.weight_group;
    image.pair = pair.number;
    image.weight = files.weight;
  }
}

}  // namespace

LoadProgress logged_progress() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kPause(2);
  return [kPause, next = std::make_shared<std::atomic<Clock::time_point>>(Clock::now() + kPause)](
             const std::string& activity) {
    Clock::time_point due = *next;
    const Clock::time_point now = Clock::now();
    if (now >= due && next->compare_exchange_strong(due, now + kPause))
      spdlog::info("{}", activity);
  };
}

double LoadContext::memory_limit() const {
  return std::min(static_cast<double>(config.memory_limit), usable_memory_bytes());
}

std::vector<LoadedPair> load_frames(std::vector<LoadedPair> pairs, const ClassTables& tables,
                                    const LoadContext& context) {
  FrameLoader loader(pairs, context);
  loader.measure();
  loader.load();
  malloc_trim(0);  // Decoding left large, free blocks between the ones that stay.
  const FilePair* first = nullptr;
  int channels = 0;
  for (LoadedPair& pair : pairs) {
    if (pair.frames.empty()) continue;
    if (first == nullptr)
      std::tie(first, channels) = std::pair(&pair.files, pair.frames[0].channels());
    const bool fits = attempt_with(pair.files, context.problems, [&] {
      if (context.channels) check_channels(pair, "the labelled data", *context.channels);
      if (context.compares_channels && !context.channels)
        check_channels(pair, first->image, channels);
      complete(pair, *first, tables);
    });
    if (!fits) pair.frames.clear();
  }
  return pairs;
}

}  // namespace starfeed

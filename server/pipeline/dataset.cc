#include "server/pipeline/dataset.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <numeric>

#include "server/cache/cache.h"
#include "server/common/machine.h"
#include "server/data/class_table.h"
#include "server/data/data_files.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// As StarDist's examples do: the median over images of the median over objects.
std::optional<Extents> measure_extents(const std::vector<SourceImage>& images) {
  std::vector<Extents> per_image;
  for (const SourceImage& image : images) {
    if (const auto extents = image.median_extents()) per_image.push_back(*extents);
  }
  return median_of(std::move(per_image));
}

std::optional<Anisotropy> anisotropy_of(std::optional<Extents> extents) {
  if (!extents) return std::nullopt;
  const double longest = *std::max_element(extents->begin(), extents->end());
  for (double& extent : *extents) extent = longest / extent;
  return extents;
}

std::map<fs::path, ClassTable> read_tables(const std::vector<FilePair>& files, Problems& problems) {
  std::map<fs::path, std::vector<FilePair>> by_table;
  for (const FilePair& pair : files) {
    if (is_class_table(pair.classes)) by_table[pair.classes].push_back(pair);
  }
  std::map<fs::path, ClassTable> tables;
  for (const auto& entry : by_table) {
    problems.attempt([&] { tables.try_emplace(entry.first, entry.first, entry.second); });
  }
  return tables;
}

// Keeps the smallest pairs in memory, as many as leave room to load them, and lets only so many
// load at once as that room holds.
class MemoryPlan {
 public:
  MemoryPlan(std::vector<PairSize> sizes, double limit)
      : sizes_(std::move(sizes)), in_memory_(sizes_.size()) {
    std::vector<size_t> order(sizes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return sizes_[a].kept < sizes_[b].kept; });
    room_ = 0.75 * limit;  // The rest is for conversions, and then for streams.
    double largest = 0;
    for (const size_t i : order) {
      largest = std::max(largest, sizes_[i].while_loading);
      if (sizes_[i].kept + largest > room_) break;
      room_ -= sizes_[i].kept;
      in_memory_[i] = true;
    }
  }

  bool is_in_memory(size_t pair) const { return in_memory_[pair]; }

  void when_there_is_room(size_t pair, const std::function<void()>& load) {
    const double bytes = sizes_[pair].while_loading;
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return loading_ == 0 || bytes <= room_; });
    room_ -= bytes;
    ++loading_;
    lock.unlock();
    const std::shared_ptr<void> give_back(nullptr, [&](void* /*nothing*/) {
      const std::lock_guard again(mutex_);
      room_ += bytes;
      --loading_;
      freed_.notify_all();
    });
    load();
  }

 private:
  std::vector<PairSize> sizes_;
  std::vector<bool> in_memory_;
  std::mutex mutex_;
  std::condition_variable freed_;
  double room_;
  int loading_ = 0;
};

// Each pair's frames; none where it has a problem.
std::vector<std::vector<SourceImage>> load_frames(const std::vector<FilePair>& files,
                                                  const Config& config, ThreadPool& pool,
                                                  const LoadProgress& progress,
                                                  Problems& problems) {
  const auto for_each_pair = [&](std::string_view activity,
                                 const std::function<void(size_t)>& body) {
    std::atomic<size_t> done = 0;
    pool.parallel_for(std::ssize(files), 1, [&](int64_t i, int64_t /*end*/) {
      progress(fmt::format("{}: {} of {}", activity, done++, files.size()));
      body(i);
    });
  };
  std::vector<PairSize> sizes(files.size());
  for_each_pair("opening images",
                [&](size_t i) { problems.attempt([&] { sizes[i] = measure_pair(files[i]); }); });

  const double limit = std::min(static_cast<double>(config.memory_limit), usable_memory_bytes());
  MemoryPlan plan(sizes, limit);
  bool all_fit = true;
  for (size_t i = 0; i < files.size(); ++i) all_fit = all_fit && plan.is_in_memory(i);
  if (!all_fit)
    spdlog::info("the data exceeds memory_limit, so some of it is kept in {}",
                 printable(config.device.cache_dir.string()));
  // A conversion has about eight large buffers.
  const CacheOptions cache{
      config.device.cache_dir,
      static_cast<size_t>(std::max(limit / 8 / 8 / std::max(pool.size(), 1), 0x1p18))};
  const Preparation preparation{config.data.normalize, config.data.fill_holes, config.dimensions};
  std::vector<std::vector<SourceImage>> frames(files.size());
  for_each_pair(all_fit ? "loading images" : "loading images, or converting them for the cache",
                [&](size_t i) {
                  const bool loaded = sizes[i].kept > 0 && problems.attempt([&] {
                    if (!plan.is_in_memory(i)) {
                      frames[i] = load_through_cache(files[i], preparation, cache);
                      return;
                    }
                    plan.when_there_is_room(i, [&] {
                      load_pair(files[i], preparation, limit,
                                [&](SourceImage frame) { frames[i].push_back(std::move(frame)); });
                    });
                  });
                  if (!loaded) frames[i].clear();
                });
  malloc_trim(0);  // Decoding left large, free blocks between the ones that stay.
  return frames;
}

template <class Count>
auto sum_over(const Dataset& data, const Count& count) {
  decltype(count(data.train[0])) sum = 0;
  for (const auto* split : {&data.train, &data.validation}) {
    for (const SourceImage& image : *split) sum += count(image);
  }
  return sum;
}

}  // namespace

const std::vector<SourceImage>& Dataset::images_of(Split split) const {
  if (split == Split::kValidation && validation.empty()) {
    throw ConfigError(
        "there is no validation data: set data.validation in the daemon's config, e.g. to 0.15.");
  }
  return split == Split::kTrain ? train : validation;
}

int64_t Dataset::object_count() const {
  return sum_over(*this,
                  [](const SourceImage& image) { return int64_t{image.mask.object_count()}; });
}

size_t Dataset::bytes_in_memory() const {
  return sum_over(*this, [](const SourceImage& image) { return image.store ? 0 : image.bytes(); });
}

size_t Dataset::bytes_in_cache() const {
  return sum_over(*this, [](const SourceImage& image) { return image.store ? image.bytes() : 0; });
}

std::vector<std::string> Dataset::warnings() const {
  std::vector<std::string> all;
  for (const auto* split : {&train, &validation}) {
    for (const SourceImage& image : *split)
      all.insert(all.end(), image.warnings.begin(), image.warnings.end());
  }
  if (!facts.anisotropy && !train.empty())
    all.insert(all.begin(), "the training masks have no object at all");
  return all;
}

Dataset load_dataset(const Config& config, ThreadPool& pool, const LoadProgress& progress,
                     Problems& problems) {
  const SplitFiles split = find_files(config.data, problems);
  std::vector<FilePair> files = split.train;
  files.insert(files.end(), split.validation.begin(), split.validation.end());

  Dataset dataset;
  problems.attempt([&] { dataset.psfs = load_psfs(config.data, config.dimensions); });
  for (const auto& entry : config.data.psfs) dataset.files.push_back(entry.second.path());
  const auto tables = read_tables(files, problems);
  std::vector<std::vector<SourceImage>> frames =
      load_frames(files, config, pool, progress, problems);

  const FilePair* first = nullptr;
  for (size_t i = 0; i < files.size(); ++i) {
    const FilePair& pair = files[i];
    dataset.files.insert(dataset.files.end(), {pair.image, pair.mask, pair.classes});
    if (frames[i].empty()) continue;
    if (first == nullptr)
      std::tie(first, dataset.channels) = std::pair(&pair, frames[i][0].channels());
    problems.attempt([&] {
      if (frames[i][0].channels() != dataset.channels) {
        throw DataError(
            "{} has {} but {} has {}: save all images with the same channels, or pick some with "
            "data.channels.",
            pair.image.string(), count_of(frames[i][0].channels(), "channel"),
            first->image.string(), dataset.channels);
      }
      if (pair.classes.empty() != first->classes.empty()) {
        throw DataError("only one of {} and {} has classes: give them for all images, or for none.",
                        pair.image.string(), first->image.string());
      }
      for (SourceImage& image : frames[i]) {
        if (const auto table = tables.find(pair.classes); table != tables.end())
          image.classes = table->second.classes_of(pair, image.mask);
        image.source = pair.source;
        image.weight = pair.weight;
        (i < split.train.size() ? dataset.train : dataset.validation).push_back(std::move(image));
      }
    });
  }
  dataset.facts = config.declared_facts();
  if (first == nullptr) return dataset;
  dataset.facts.dimensions = config.dimensions;
  dataset.median_extents = measure_extents(dataset.train);
  dataset.facts.anisotropy = anisotropy_of(dataset.median_extents);
  dataset.facts.channels = dataset.channels;
  dataset.facts.has_classes = !first->classes.empty();
  return dataset;
}

Dataset load_dataset(const Config& config, ThreadPool& pool, const LoadProgress& progress) {
  constexpr size_t kMostWarnings = 10;
  Problems first_only;
  Dataset dataset = load_dataset(config, pool, progress, first_only);
  const std::vector<std::string> warnings = dataset.warnings();
  for (size_t i = 0; i < std::min(warnings.size(), kMostWarnings); ++i)
    spdlog::warn("{}", printable(warnings[i]));
  if (warnings.size() > kMostWarnings)
    spdlog::warn("`starfeed check` lists {} more warnings", warnings.size() - kMostWarnings);
  return dataset;
}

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

}  // namespace starfeed

#include "server/pipeline/dataset.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>

#include "server/data/class_table.h"
#include "server/data/data_files.h"
#include "server/pipeline/load_images.h"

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

double Dataset::largest_value() const {
  double largest = 0;
  for (const SourceImage& image : train) largest = std::max(largest, image.pixels.largest);
  return largest;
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
  dataset.facts = config.declared_facts();
  problems.attempt([&] { dataset.psfs = load_psfs(config.data, config.dimensions); });
  for (const auto& entry : config.data.psfs) dataset.files.push_back(entry.second.path());
  const auto tables = read_tables(files, problems);
  const double limit = memory_limit_of(config);
  MetadataBudget records(limit);
  std::vector<std::vector<SourceImage>> frames =
      load_frames(files, config, records, pool, progress, problems);
  // Growing would hold the records three times over.
  std::array<size_t, 2> counts{};
  for (size_t i = 0; i < files.size(); ++i)
    counts[i < split.train.size() ? 0 : 1] += frames[i].size();
  dataset.train.reserve(counts[0]);
  dataset.validation.reserve(counts[1]);

  const FilePair* first = nullptr;
  for (size_t i = 0; i < files.size(); ++i) {
    const FilePair& pair = files[i];
    dataset.files.insert(dataset.files.end(), {pair.image, pair.mask, pair.classes});
    for (const auto& entry : pair.plane_masks) dataset.files.push_back(entry.second);
    if (frames[i].empty()) continue;
    if (first == nullptr)
      std::tie(first, dataset.facts.channels) = std::pair(&pair, frames[i][0].channels());
    problems.attempt([&] {
      if (frames[i][0].channels() != dataset.channels()) {
        throw DataError(
            "{} has {} but {} has {}: save all images with the same channels, or pick some with "
            "data.channels.",
            pair.image.string(), count_of(frames[i][0].channels(), "channel"),
            first->image.string(), dataset.channels());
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
  if (first == nullptr) return dataset;
  dataset.facts.dimensions = config.dimensions;
  dataset.median_extents = measure_extents(dataset.train);
  dataset.facts.anisotropy = anisotropy_of(dataset.median_extents);
  dataset.is_normalised_by_percentiles = !config.data.normalize.divide_by;
  if (dataset.bytes_in_cache() > 0) {
    const double left = limit - static_cast<double>(dataset.bytes_in_memory()) - records.used();
    dataset.regions = std::make_shared<MemorySemaphore>(std::max(left, quarter_of(limit)));
  }
  dataset.facts.has_classes = !first->classes.empty();
  return dataset;
}

Dataset load_dataset(const Config& config, ThreadPool& pool, const LoadProgress& progress) {
  constexpr size_t kMaxWarnings = 10;
  Problems first_only;
  Dataset dataset = load_dataset(config, pool, progress, first_only);
  const std::vector<std::string> warnings = dataset.warnings();
  for (size_t i = 0; i < std::min(warnings.size(), kMaxWarnings); ++i)
    spdlog::warn("{}", printable(warnings[i]));
  if (warnings.size() > kMaxWarnings)
    spdlog::warn("`starfeed check` lists {} more warnings", warnings.size() - kMaxWarnings);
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

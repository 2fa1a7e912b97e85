#include "server/data/dataset.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>

#include "server/common/errors.h"
#include "server/common/machine.h"

namespace starfeed {
namespace {

// As StarDist's examples do: the median over images of the median over objects.
std::optional<Anisotropy> measure_anisotropy(const std::vector<SourceImage>& images) {
  std::vector<Extents> per_image;
  for (const SourceImage& image : images) {
    if (image.median_extents) per_image.push_back(*image.median_extents);
  }
  std::optional<Extents> extents = median_of(std::move(per_image));
  if (!extents) return std::nullopt;
  const double longest = *std::max_element(extents->begin(), extents->end());
  for (double& extent : *extents) extent = longest / extent;
  return extents;
}

std::map<std::filesystem::path, ClassTable> read_tables(const std::vector<FilePair>& files) {
  std::map<std::filesystem::path, std::vector<FilePair>> by_table;
  for (const FilePair& pair : files) {
    if (is_class_table(pair.classes)) by_table[pair.classes].push_back(pair);
  }
  std::map<std::filesystem::path, ClassTable> tables;
  for (const auto& [file, pairs] : by_table) tables.try_emplace(file, file, pairs);
  return tables;
}

}  // namespace

int64_t Dataset::object_count() const {
  int64_t count = 0;
  for (const auto* split : {&train, &validation}) {
    for (const SourceImage& image : *split) count += image.mask.object_count();
  }
  return count;
}

size_t Dataset::bytes() const {
  size_t bytes = 0;
  for (const auto* split : {&train, &validation}) {
    for (const SourceImage& image : *split) bytes += image.bytes;
  }
  return bytes;
}

Dataset load_dataset(const Config& config, ThreadPool& pool, const LoadProgress& progress) {
  const SplitFiles split = find_files(config.data);
  std::vector<FilePair> files = split.train;
  files.insert(files.end(), split.validation.begin(), split.validation.end());

  Dataset dataset;
  dataset.psfs = load_psfs(config.data, config.dimensions);
  for (const auto& entry : config.data.psfs) dataset.files.push_back(entry.second.path());
  for (const FilePair& pair : files)
    dataset.files.insert(dataset.files.end(), {pair.image, pair.mask, pair.classes});
  const auto tables = read_tables(files);
  std::vector<SourceImage> images(files.size());
  std::atomic<size_t> loaded = 0;
  std::atomic<size_t> bytes = 0;
  const double memory = usable_memory_bytes();
  progress(0, files.size());
  pool.parallel_for(std::ssize(files), 1, [&](int64_t i, int64_t /*end*/) {
    const auto table = tables.find(files[i].classes);
    images[i] = load_source(files[i], table == tables.end() ? nullptr : &table->second, config.data,
                            config.dimensions);
    if (static_cast<double>(bytes += images[i].bytes) > 0.9 * memory) {
      throw DataError("{} and the files before it fill the {} of memory: use fewer files.",
                      files[i].image.string(), format_bytes(memory));
    }
    progress(++loaded, files.size());
  });
  malloc_trim(0);  // Decoding left large, free blocks between the ones that stay.

  dataset.channels = images[0].view().channels();
  for (size_t i = 0; i < images.size(); ++i) {
    if (images[i].view().channels() != dataset.channels) {
      throw DataError("{} has {} but {} has {}: save all images with the same channels.",
                      files[i].image.string(), count_of(images[i].view().channels(), "channel"),
                      files[0].image.string(), dataset.channels);
    }
    (i < split.train.size() ? dataset.train : dataset.validation).push_back(std::move(images[i]));
  }
  dataset.facts = config.declared_facts();
  dataset.facts.dimensions = config.dimensions;
  dataset.facts.anisotropy = measure_anisotropy(dataset.train);
  dataset.facts.channels = dataset.channels;
  if (!dataset.facts.anisotropy) spdlog::warn("the training masks have no object at all");
  return dataset;
}

}  // namespace starfeed

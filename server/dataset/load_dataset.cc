#include "server/dataset/load_dataset.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/dataset/generated_dataset.h"
#include "server/dataset/hold_out.h"
#include "server/dataset/load_layers.h"
#include "server/dataset/load_unlabelled_split.h"
#include "server/dataset/measure_objects.h"
#include "server/dataset/resample.h"
#include "server/loading/metadata_budget.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

void drop_left_out(std::vector<LoadedPair>& pairs, Dataset& data) {
  for (LoadedPair& pair : pairs) {
    for (SourceImage& frame : pair.frames) {
      if (frame.is_left_out) std::ranges::move(frame.warnings, std::back_inserter(data.left_out));
    }
    std::erase_if(pair.frames, std::mem_fn(&SourceImage::is_left_out));
  }
}

void drop_copies_of_training(std::vector<LoadedPair>& pairs, Dataset& data) {
  // Within one source, hold_out has seen to it.
  if (pairs.empty() ||
      (pairs.back().files.split == Split::kTrain && data.facts.sources.size() == 1))
    return;
  const std::vector<size_t> relatives = find_relatives(pairs, true);
  std::map<size_t, const FilePair*> trained;
  for (const LoadedPair& pair : pairs) {
    if (pair.split == Split::kTrain) trained.try_emplace(relatives[pair.number], &pair.files);
  }
  for (LoadedPair& pair : pairs) {
    if (pair.split == Split::kTrain || !trained.contains(relatives[pair.number])) continue;
    const FilePair& original = *trained[relatives[pair.number]];
    const bool is_grouped = !original.group.empty() && original.group == pair.files.group;
    data.left_out.push_back(fmt::format(
        "the {} split leaves out {}, as training has {} in {}", name_of(pair.split),
        pair.files.image.string(), is_grouped ? "its group " + original.group : "the same picture",
        original.image.string()));
    data.had_copies[static_cast<size_t>(pair.split)] = true;
    pair.frames.clear();
  }
}

void fill_splits(std::vector<LoadedPair> pairs, Dataset& data) {
  const std::array images{&data.train, &data.validation, &data.test};
  const auto for_each_frame = [&](const auto& visit) {
    for (LoadedPair& pair : pairs) {
      for (size_t i = 0; i < pair.frames.size(); ++i) {
        const bool validates = i < pair.parts.size() && pair.parts[i].is_held_out;
        visit(static_cast<size_t>(validates ? Split::kValidation : pair.split), pair.frames[i]);
      }
    }
  };
  // Growing would hold the records three times over.
  std::array<size_t, 3> counts{};
  for_each_frame([&](size_t split, SourceImage& /*frame*/) { ++counts[split]; });
  for (size_t split = 0; split < images.size(); ++split) images[split]->reserve(counts[split]);
  for_each_frame(
      [&](size_t split, SourceImage& frame) { images[split]->push_back(std::move(frame)); });
}

ImageFile image_file_of(const FilePair& files, const DataConfig& config) {
  const SourceConfig& source = config.sources[files.source];
  const auto& apart = files.split == Split::kTest ? source.test_files : source.validation_files;
  const FilePattern& pattern = files.split != Split::kTrain && apart ? apart->images
                               : config.manifest                     ? *config.manifest
                                                                     : source.images;
  return {absolute_path(files.image),
          source.name.empty() ? absolute_path(pattern.path()).string() : source.name};
}

// All that is known before any frame is dropped.
Dataset without_images(const LoadedFiles& loaded, const Config& config) {
  Dataset data;
  data.psfs = loaded.psfs;
  data.outlines = loaded.outlines;
  data.has_unit_range = true;
  for (const SourceConfig& source : config.data.sources) {
    const NormalizeConfig& normalize = source.options.normalize;
    data.is_normalised_by_percentiles |= !normalize.divide_by;
    data.has_unit_range &= !normalize.divide_by && !normalize.joint;
  }
  data.facts = config.declared_facts();
  data.facts.dimensions = config.dimensions;
  data.facts.targets_fill_holes = !config.data.fill_holes.has_value();
  data.facts.has_regions |= data.outlines.parents > 0;
  for (const auto& entry : config.data.psfs) data.files.push_back(entry.second.path());
  for (const LoadedPair& pair : loaded.pairs) {
    data.image_files.push_back(image_file_of(pair.files, config.data));
    std::ranges::move(pair.files.all(), std::back_inserter(data.files));
    if (pair.frames.empty()) continue;
    data.facts.channels = pair.frames[0].channels();
    data.facts.has_classes = pair.files.has_classes();
  }
  return data;
}

}  // namespace

Dataset make_dataset(LoadedFiles loaded, const LoadContext& context) {
  const DataConfig& config = context.config.data;
  Dataset data = without_images(loaded, context.config);
  std::vector<LoadedPair> pairs = std::move(loaded.pairs);
  drop_left_out(pairs, data);
  if (!config.keeps_copies) drop_copies_of_training(pairs, data);
  measure_sizes(pairs, context.config, data);
  pairs = cut_and_resample(std::move(pairs), data, loaded.tables, context);
  const std::vector<int> channels = load_layers(pairs, data.facts.layers.size(), context);
  for (size_t i = 0; i < channels.size(); ++i) data.facts.layers[i].channels = channels[i];
  std::set<std::string> held_out_groups;
  for (const LoadedPair& pair : pairs) {
    if (is_held_out(pair.split) && !pair.files.group.empty())
      held_out_groups.insert(pair.files.group);
  }
  add_unlabelled_split(std::move(loaded.unlabelled), held_out_groups, context, data);
  double room = context.memory_limit();
  for (const LoadedPair& pair : pairs) room -= pair.record_bytes;
  fill_splits(std::move(pairs), data);
  measure_objects(data);
  room -= static_cast<double>(data.bytes_in_memory());
  // Otherwise only unlabelled images can come from the cache, and they take the room.
  if (data.bytes_in_cache() == 0) room = 0;
  data.regions =
      std::make_shared<MemorySemaphore>(std::max(room, quarter_of(context.memory_limit())));
  return data;
}

Dataset load_dataset(const Config& config, ThreadPool& pool, const LoadProgress& progress) {
  if (!config.has_files) return generated_dataset(config, pool);
  Problems first_only;
  const LoadContext context{config, pool, first_only, progress};
  Dataset dataset = make_dataset(load_files(context), context);
  log_warnings(dataset);
  return dataset;
}

void log_warnings(const Dataset& dataset) {
  constexpr size_t kMaxWarnings = 10;
  const std::vector<std::string> warnings = dataset.warnings();
  for (size_t i = 0; i < std::min(warnings.size(), kMaxWarnings); ++i)
    spdlog::warn("{}", printable(warnings[i]));
  if (warnings.size() > kMaxWarnings)
    spdlog::warn("`starfeed check` lists {} more warnings", warnings.size() - kMaxWarnings);
}

}  // namespace starfeed

#include "server/service/data_summary.h"

#include <nlohmann/json.hpp>

#include <set>

#include "server/config/value_types.h"
#include "server/pipeline/fingerprint.h"

namespace starfeed {
namespace {

using nlohmann::json;

json spatial(const Vector& all, const Dataset& data) {
  return std::vector(all.end() - *data.facts.dimensions, all.end());
}

// Of one source, or of all.
json normalisation_of(const NormalizeConfig& normalize, const Dataset& data,
                      std::optional<int> source) {
  if (!normalize.divide_by)
    return {{"normalize",
             {{"pmin", normalize.pmin}, {"pmax", normalize.pmax}, {"joint", normalize.joint}}}};
  return {{"normalize", {{"divide_by", *normalize.divide_by}}},
          {"largest_value", static_cast<float>(data.largest_value(source) * *normalize.divide_by)}};
}

json reading_of(const SourceConfig& source) {
  const ReadOptions& options = source.options;
  json reading{{"axes", options.axes.empty() ? json() : json(options.axes)},
               {"channels", options.channels.empty() ? json() : json(options.channels)},
               {"nan", options.nan ? json(*options.nan) : json()}};
  if (options.colours != Colours::kAsStored)
    reading["channels"] = options.colours == Colours::kGrey ? "grey" : "rgb";
  if (!options.channel_files.empty()) reading["channel_files"] = options.channel_files;
  if (!source.name.empty()) reading["name"] = source.name;
  return reading;
}

json preparation_of(const DataConfig& config, const Dataset& data) {
  const SourceConfig& first = config.sources.empty() ? config : config.sources[0];
  const bool differ = std::ranges::any_of(config.sources, [&](const SourceConfig& source) {
    return !source.is_extra && (source.options.normalize != first.options.normalize ||
                                (config.sources.size() > 1 && source.size.is_set()));
  });
  json preparation =
      normalisation_of(first.options.normalize, data, differ ? std::optional(0) : std::nullopt);
  if (data.is_resampled) preparation["scale"] = data.scale ? spatial(*data.scale, data) : json();
  if (const auto& size = config.size_of(first).pixel_size)
    preparation["pixel_size"] = spatial(*size, data);
  if (!data.facts.class_names.empty()) preparation["class_names"] = data.facts.class_names;
  json& sources = preparation["sources"] =
      config.sources.empty() ? json::array({reading_of(config)}) : json::array();
  for (int i = 0; i < std::ssize(config.sources) && !config.sources[i].is_extra; ++i) {
    const SourceConfig& source = config.sources[i];
    json& entry = sources.emplace_back(reading_of(source));
    if (!differ) continue;
    entry.update(normalisation_of(source.options.normalize, data, i));
    const Resampling& size = config.size_of(source);
    const std::optional<Vector> scale = size.is_set() ? data.sizes[i].scale : Vector{1, 1, 1};
    entry["scale"] = scale ? spatial(*scale, data) : json();
    entry["pixel_size"] = size.pixel_size ? spatial(*size.pixel_size, data) : json();
  }
  return preparation;
}

Json files_of(const Dataset& data, std::optional<int> source) {
  Json files;
  for (const Split split : kSplits) {
    std::set<uint32_t> pairs;
    for (const SourceImage& image : *data.splits()[static_cast<size_t>(split)]) {
      if (!image.is_generated && image.source == source.value_or(image.source))
        pairs.insert(image.pair);
    }
    Json& names = files[std::string(name_of(split))] = Json::array();
    for (const uint32_t pair : pairs) names.push_back(data.image_files[pair].path);
  }
  return files;
}

}  // namespace

v1::DataSummary data_summary(const Dataset& data, const Config& config) {
  v1::DataSummary summary;
  summary.set_dimensions(config.dimensions);
  summary.set_channels(data.channels());
  summary.set_train_images(static_cast<uint32_t>(data.train.size()));
  summary.set_validation_images(static_cast<uint32_t>(data.validation.size()));
  summary.set_test_images(static_cast<uint32_t>(data.test.size()));
  summary.set_objects(data.object_count());
  summary.set_memory_bytes(data.bytes_in_memory());
  summary.set_cache_bytes(data.bytes_in_cache());
  if (const std::optional<Extents>& extents = data.median_extents)
    summary.mutable_median_extents()->Add(extents->end() - config.dimensions, extents->end());
  summary.set_preparation_json(
      preparation_of(config.data, data).dump(-1, ' ', false, json::error_handler_t::replace));
  summary.set_fingerprint(data_fingerprint(data));
  summary.set_unlabelled_images(static_cast<uint32_t>(data.unlabelled_file_count()));
  for (const SourceFacts& source : data.facts.sources) summary.add_datasets(source.name);
  summary.add_datasets(std::string(kGeneratedSource));
  return summary;
}

std::string setup_json(const Dataset& data, const Config& config) {
  Json setup{{"config", config_as_json(config)}, {"files", files_of(data, std::nullopt)}};
  const std::vector<SourceFacts>& sources = data.facts.sources;
  for (int i = 0; sources.size() > 1 && i < std::ssize(sources); ++i)
    setup["sources"][sources[i].name] = files_of(data, i);
  return setup.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace starfeed

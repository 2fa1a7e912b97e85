#include "server/service/data_summary.h"

#include <nlohmann/json.hpp>
#include <set>

#include "server/pipeline/fingerprint.h"

namespace starfeed {
namespace {

using nlohmann::json;

json preparation_of(const DataConfig& config, const Dataset& data) {
  const NormalizeConfig& normalize = config.normalize;
  json sources = json::array();
  const auto add = [&](const ReadOptions& options) {
    sources.push_back({{"axes", options.axes.empty() ? json() : json(options.axes)},
                       {"channels", options.channels.empty() ? json() : json(options.channels)},
                       {"nan", options.nan ? json(*options.nan) : json()}});
    if (options.colours != Colours::kAsStored)
      sources.back()["channels"] = options.colours == Colours::kGrey ? "grey" : "rgb";
  };
  if (config.manifest) add(config.options);
  for (const PairPatterns& source : config.sources) add(source.options);
  if (normalize.divide_by) {
    return {{"normalize", {{"divide_by", *normalize.divide_by}}},
            {"largest_value", static_cast<float>(data.largest_value() * *normalize.divide_by)},
            {"sources", sources}};
  }
  return {{"normalize",
           {{"pmin", normalize.pmin}, {"pmax", normalize.pmax}, {"joint", normalize.joint}}},
          {"sources", sources}};
}

void add_resampling(const DataConfig& config, const Dataset& data, json& preparation) {
  const auto spatial = [&](const Vector& all) {
    return std::vector(all.end() - *data.facts.dimensions, all.end());
  };
  if (data.is_resampled) preparation["scale"] = data.scale ? json(spatial(*data.scale)) : json();
  if (config.pixel_size) preparation["pixel_size"] = spatial(*config.pixel_size);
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
  json preparation = preparation_of(config.data, data);
  add_resampling(config.data, data, preparation);
  if (!data.facts.class_names.empty()) preparation["class_names"] = data.facts.class_names;
  summary.set_preparation_json(preparation.dump());
  summary.set_fingerprint(data_fingerprint(data));
  return summary;
}

std::string setup_json(const Dataset& data, const Config& config) {
  using Json = nlohmann::ordered_json;
  Json files;
  for (size_t split = 0; split < data.splits().size(); ++split) {
    std::set<uint32_t> pairs;
    for (const SourceImage& image : *data.splits()[split]) pairs.insert(image.pair);
    Json& names = files[std::string(name_of(kSplits[split]))] = Json::array();
    for (const uint32_t pair : pairs) names.push_back(data.image_files[pair].path);
  }
  return Json{{"config", config_as_json(config)}, {"files", files}}.dump(
      -1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace starfeed

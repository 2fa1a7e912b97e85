#include "server/service/status.h"

#include <nlohmann/json.hpp>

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

}  // namespace

std::string data_summary(const Dataset& data, const Config& config) {
  v1::DataSummary summary;
  summary.set_dimensions(config.dimensions);
  summary.set_channels(data.channels);
  summary.set_train_images(static_cast<uint32_t>(data.train.size()));
  summary.set_validation_images(static_cast<uint32_t>(data.validation.size()));
  summary.set_objects(data.object_count());
  summary.set_memory_bytes(data.bytes_in_memory());
  summary.set_cache_bytes(data.bytes_in_cache());
  if (const std::optional<Extents>& extents = data.median_extents)
    summary.mutable_median_extents()->Add(extents->end() - config.dimensions, extents->end());
  summary.set_preparation_json(preparation_of(config.data, data).dump());
  summary.set_fingerprint(data_fingerprint(data));
  return summary.SerializeAsString();
}

v1::GetStatusResponse status_of(const Engine& engine) {
  using Status = v1::GetStatusResponse;
  static const std::string kBootId = boot_id();
  Status status;
  status.set_version(STARFEED_VERSION);
  status.set_instance(engine.instance());
  status.set_boot_id(kBootId);
  status.set_device(engine.describe_device());
  status.set_uses_gpu(engine.device().is_gpu());
  status.set_uptime_seconds(engine.uptime().count());
  status.set_batches_served(engine.counters().shared.batches + engine.counters().packed.batches);
  if (engine.data() == nullptr) {
    status.set_state(Status::STATE_LOADING);
    status.set_activity(engine.activity());
    return status;
  }
  status.set_state(engine.is_draining() ? Status::STATE_DRAINING : Status::STATE_SERVING);
  if (const std::optional<std::string> failure = engine.device_failure()) {
    status.set_state(Status::STATE_FAILED);
    status.set_activity(printable(*failure));
  }
  status.set_recipe_fingerprint(engine.recipe_fingerprint());
  status.mutable_data()->ParseFromString(engine.data_summary());
  return status;
}

}  // namespace starfeed

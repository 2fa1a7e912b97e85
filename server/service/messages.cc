#include "server/service/messages.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "server/pipeline/batch_writer.h"

namespace starfeed {
namespace {

using nlohmann::json;

template <class T>
std::vector<T> values_of(const std::string& bytes) {
  if (bytes.size() % sizeof(T) != 0) throw RunError("the labels end within a run.");
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!bytes.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

json preparation_of(const DataConfig& config) {
  const NormalizeConfig& normalize = config.normalize;
  json sources = json::array();
  const auto add = [&](const ReadOptions& options) {
    sources.push_back({{"axes", options.axes.empty() ? json() : json(options.axes)},
                       {"channels", options.channels.empty() ? json() : json(options.channels)},
                       {"nan", options.nan ? json(*options.nan) : json()}});
  };
  if (config.manifest) add(config.options);
  for (const PairPatterns& source : config.sources) add(source.options);
  const json percentiles{
      {"pmin", normalize.pmin}, {"pmax", normalize.pmax}, {"joint", normalize.joint}};
  return {
      {"normalize", normalize.divide_by ? json{{"divide_by", *normalize.divide_by}} : percentiles},
      {"sources", sources}};
}

// `box` is whole rows of one plane.
void fill_rows(const SourceImage& image, const Box& box, v1::GetImageResponse::Rows& rows) {
  const Excerpt part = image.excerpt(box);
  const int64_t first =
      flat_index(part.view.shape, box.lo[kZ] - part.origin[kZ], box.lo[kY] - part.origin[kY], 0);
  const int channels = image.channels();
  std::vector<int64_t> ids(volume(box.shape()));
  std::vector<float> values(ids.size() * channels);
  std::visit(
      [&](const auto* stored) {
        for (size_t i = 0; i < values.size(); ++i) {
          const Normalization& scale = part.view.normalization[i % channels];
          values[i] =
              (static_cast<float>(stored[first * channels + i]) - scale.offset) / scale.range;
        }
      },
      part.view.pixels);
  std::visit(
      [&](const auto* codes) {
        for (size_t i = 0; i < ids.size(); ++i)
          ids[i] = image.id_of(part.view.patch_label(codes[first + i]));
      },
      part.view.labels);
  rows.set_image(values.data(), values.size() * sizeof values[0]);
  rows.set_labels(ids.data(), ids.size() * sizeof ids[0]);
}

v1::DataSummary summary_of(const Dataset& data, const Config& config) {
  v1::DataSummary summary;
  summary.set_dimensions(config.dimensions);
  summary.set_channels(data.channels);
  summary.set_train_images(static_cast<uint32_t>(data.train.size()));
  summary.set_validation_images(static_cast<uint32_t>(data.validation.size()));
  summary.set_objects(data.object_count());
  summary.set_bytes(data.bytes_in_memory());
  summary.set_cached_bytes(data.bytes_in_cache());
  if (const std::optional<Extents>& extents = data.median_extents)
    summary.mutable_median_extents()->Add(extents->end() - config.dimensions, extents->end());
  summary.set_preparation_json(preparation_of(config.data).dump());
  return summary;
}

}  // namespace

Split split_of(v1::Split split) {
  if (split == v1::SPLIT_TRAIN) return Split::kTrain;
  if (split == v1::SPLIT_VALIDATION) return Split::kValidation;
  throw ConfigError("split must be train or validation.");
}

GivenLabels labels_of(const v1::Labels& message) {
  GivenLabels labels{values_of<int64_t>(message.ids()), values_of<uint32_t>(message.lengths()), {}};
  if (message.has_classes())
    labels.classes.emplace(message.classes().by_id().begin(), message.classes().by_id().end());
  return labels;
}

v1::Failure failure_of(const Error& error) {
  v1::Failure failure;
  failure.set_message(error.what());
  if (error.kind() == ErrorKind::kConfig) failure.set_kind(v1::Failure::KIND_CONFIG);
  if (error.kind() == ErrorKind::kData) failure.set_kind(v1::Failure::KIND_DATA);
  if (error.kind() == ErrorKind::kDevice) failure.set_kind(v1::Failure::KIND_DEVICE);
  if (error.kind() == ErrorKind::kBusy) failure.set_kind(v1::Failure::KIND_UNAVAILABLE);
  return failure;
}

v1::Source source_of(const SourceImage& image) {
  v1::Source source;
  source.set_name(image.name);
  source.set_frame(image.frame);
  return source;
}

v1::GetStatusResponse status_of(const Engine& engine) {
  using Status = v1::GetStatusResponse;
  static const std::string kHost = boot_id();
  Status status;
  status.set_version(STARFEED_VERSION);
  status.set_instance(engine.instance());
  status.set_host(kHost);
  status.set_device(engine.describe_device());
  if (engine.device().is_gpu()) status.set_gpu_host(kHost);
  status.set_uptime_seconds(engine.uptime().count());
  status.set_batches_served(engine.counters().shared.batches + engine.counters().packed.batches);
  const Dataset* data = engine.data();
  if (data == nullptr) {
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
  *status.mutable_data() = summary_of(*data, engine.config());
  status.mutable_data()->set_fingerprint(engine.data_fingerprint());
  return status;
}

void send_image(const Dataset& data, const v1::GetImageRequest& request,
                const std::function<bool(const v1::GetImageResponse&)>& send) {
  const std::vector<SourceImage>& images = data.images_of(split_of(request.split()));
  if (request.number() >= images.size()) {
    throw ConfigError("there is no image {}: use a number below {}.", request.number(),
                      images.size());
  }
  const SourceImage& image = images[request.number()];
  const Vec3& shape = image.mask.shape;
  v1::GetImageResponse response;
  v1::GetImageResponse::Header& header = *response.mutable_header();
  *header.mutable_source() = source_of(image);
  header.mutable_shape()->Add(shape.end() - data.facts.dimensions.value_or(3), shape.end());
  header.add_shape(image.channels());
  if (!send(response)) return;

  const size_t row_bytes = shape[kX] * (image.channels() * sizeof(float) + sizeof(int64_t));
  const int rows = std::max(1, static_cast<int>(BatchWriter::kChunkBytes / row_bytes));
  for (int z = 0; z < shape[kZ]; ++z) {
    for (int y = 0; y < shape[kY]; y += rows) {
      fill_rows(image, {{z, y, 0}, {z + 1, std::min(y + rows, shape[kY]), shape[kX]}},
                *response.mutable_rows());
      if (!send(response)) return;
    }
  }
}

}  // namespace starfeed

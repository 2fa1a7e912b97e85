#include "server/service/messages.h"

#include <algorithm>
#include <cstring>

#include "server/common/errors.h"

namespace starfeed {
namespace {

template <class T>
std::vector<T> values_of(const std::string& bytes) {
  if (bytes.size() % sizeof(T) != 0)
    throw RunError("the labels end within a run: send whole ids and lengths.");
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!bytes.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

// `box` is whole rows of one plane.
void fill_rows(const SourceImage& image, const Box& box, v1::GetImageResponse::Rows& rows) {
  const Region part = image.region(box);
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

}  // namespace

Split split_of(v1::Split split) {
  if (split == v1::SPLIT_TRAIN) return Split::kTrain;
  if (split == v1::SPLIT_VALIDATION) return Split::kValidation;
  if (split == v1::SPLIT_TEST) return Split::kTest;
  if (split == v1::SPLIT_UNLABELLED) return Split::kUnlabelled;
  throw ConfigError("split must be train, validation, test or unlabelled, but is {}.",
                    static_cast<int>(split));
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

v1::Source source_of(const SourceImage& image, const DataFacts& facts) {
  v1::Source source;
  source.set_name(image.name);
  source.set_frame(image.frame);
  const size_t number = image.is_generated ? facts.sources.size() : image.source;
  source.set_dataset_number(number);
  source.set_dataset(number < facts.sources.size() ? facts.sources[number].name
                                                   : std::string(kGeneratedSource));
  return source;
}

v1::Array array_of(const ArrayLayout& layout) {
  v1::Array array;
  array.set_name(layout.name);
  array.set_dtype(std::string(layout.dtype));
  array.mutable_shape()->Add(layout.shape.begin(), layout.shape.end());
  array.set_offset(layout.offset);
  const EncodedArray& encoded = layout.encoded;
  const Encoding& sections = encoded.encoding;
  v1::Encoding& encoding = *array.mutable_encoding();
  encoding.set_channels(encoded.channels);
  encoding.set_values(sections.values);
  encoding.set_spans(sections.spans);
  encoding.set_ignored_spans(sections.ignored_spans);
  encoding.set_lengths(sections.lengths);
  encoding.set_codes(sections.codes);
  encoding.set_table_channels(sections.table_channels);
  encoding.set_first_code(sections.first_code);
  encoding.set_zero_clears(sections.zero_clears);
  if (sections.ignored_spans != 0)
    encoding.set_ignored_value(&encoded.ignored_value, encoded.value_bytes);
  if (sections.codes != 0)
    encoding.set_table(encoded.table,
                       encoded.table_rows * sections.table_channels * encoded.value_bytes);
  return array;
}

void send_image(const Dataset& data, const v1::GetImageRequest& request,
                const std::function<bool(const v1::GetImageResponse&)>& send) {
  if (request.split() == v1::SPLIT_UNLABELLED)
    throw ConfigError("the unlabelled split has no masks, and is not served whole: use a stream.");
  const std::vector<SourceImage>& images = data.images_of(split_of(request.split()));
  if (images.empty())
    throw ConfigError("the config has no data, so training has no whole images: use a stream.");
  if (request.index() >= images.size()) {
    throw ConfigError("there is no image {}: use an index below {}.", request.index(),
                      images.size());
  }
  const SourceImage& image = images[request.index()];
  const Vec3& shape = image.mask.shape;
  v1::GetImageResponse response;
  v1::GetImageResponse::Header& header = *response.mutable_header();
  *header.mutable_source() = source_of(image, data.facts);
  const int dimensions = data.facts.dimensions.value_or(3);
  header.mutable_source()->mutable_origin()->Add(image.origin.end() - dimensions,
                                                 image.origin.end());
  header.mutable_shape()->Add(shape.end() - dimensions, shape.end());
  header.add_shape(image.channels());
  const ImageFile file = image.is_generated ? ImageFile{"", std::string(kGeneratedSource)}
                                            : data.image_files.at(image.pair);
  header.set_file(file.path);
  header.set_dataset(file.found_by);
  if (!send(response)) return;

  const std::vector<int32_t>& classes = image.classes.by_code;
  constexpr size_t kObjectsPerMessage = kChunkBytes / 16;
  for (size_t first = 1; request.with_classes() && first < classes.size();
       first += kObjectsPerMessage) {
    auto& by_id = *response.mutable_classes()->mutable_by_id();
    by_id.clear();
    for (size_t code = first; code < std::min(first + kObjectsPerMessage, classes.size()); ++code)
      by_id[image.mask.ids[code]] = classes[code];
    if (!send(response)) return;
  }

  const size_t row_bytes = shape[kX] * (image.channels() * sizeof(float) + sizeof(int64_t));
  const int rows = std::max(1, static_cast<int>(kChunkBytes / row_bytes));
  for (int z = 0; z < shape[kZ]; ++z) {
    for (int y = 0; y < shape[kY]; y += rows) {
      fill_rows(image, {{z, y, 0}, {z + 1, std::min(y + rows, shape[kY]), shape[kX]}},
                *response.mutable_rows());
      if (!send(response)) return;
    }
  }
}

}  // namespace starfeed

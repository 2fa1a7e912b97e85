#include "server/service/messages.h"

#include <cstring>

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

}  // namespace

Split split_of(v1::Split split) {
  if (split == v1::SPLIT_TRAIN) return Split::kTrain;
  if (split == v1::SPLIT_VALIDATION) return Split::kValidation;
  if (split == v1::SPLIT_TEST) return Split::kTest;
  throw ConfigError("split must be train, validation or test, but is {}.", static_cast<int>(split));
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

}  // namespace starfeed

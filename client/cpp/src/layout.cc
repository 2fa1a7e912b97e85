#include "layout.h"

#include <bit>
#include <cstdlib>

#include "expect.h"
#include "kernels/encoding/expand.h"

namespace starfeed::client {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(size_t) == 8);

// Beyond any real batch, and low enough that sums of sizes cannot overflow.
constexpr size_t kMaxBytes = size_t{1} << 40;

EncodedArray encoded_of(const v1::Array& array) {
  static const std::map<std::string, size_t> kWidths{
      {"uint8", 1}, {"float16", 2}, {"float32", 4}, {"int32", 4}, {"int64", 8}};
  expect(kWidths.contains(array.dtype()), "an unknown dtype");
  const size_t width = kWidths.at(array.dtype());
  size_t values = 1;
  for (const size_t extent : array.shape()) {
    expect(extent > 0 && extent <= kMaxBytes / width / values, "an array of an impossible size");
    values *= extent;
  }
  const v1::Encoding& e = array.encoding();
  expect(array.shape_size() >= 3 && (e.channels() == 1 || e.channels() == *array.shape().rbegin()),
         "an array of an impossible shape");
  EncodedArray encoded{{e.values(), e.codes(), e.spans(), e.ignored_spans(), e.lengths(),
                        e.table_channels(), e.first_code(), e.zero_clears()},
                       values / array.shape(0) / e.channels(),
                       e.channels(),
                       width,
                       0,
                       e.table().data(),
                       e.table().size() / width / std::max(e.table_channels(), 1U)};
  expect(encoded.pixels <= UINT32_MAX, "an array of an impossible size");
  e.ignored_value().copy(reinterpret_cast<char*>(&encoded.ignored_value), width);
  return encoded;
}

size_t sample_bytes(const EncodedArray& array) {
  return array.pixels * array.channels * array.value_bytes;
}

}  // namespace

Layout::Layout(const v1::Opened& opened) : opened_(opened) {
  std::map<std::string, int> seen;
  for (const v1::Array& array : opened.arrays()) {
    encoded_.push_back(encoded_of(array));
    expect(++seen[array.name()] == 1 && array.shape(0) == opened.arrays(0).shape(0),
           "arrays that disagree");
    expect(array.offset() >= bytes_ && array.offset() < bytes_ + 4096 && array.offset() % 8 == 0,
           "an array out of place");
    bytes_ = array.offset() + array.shape(0) * sample_bytes(encoded_.back());
  }
  expect(seen.contains("image"), "no image");
  expect(!opened.has_shared_memory() || bytes_ <= opened.shared_memory().slot_bytes(),
         "an array that does not fit its slot");
}

Batch Layout::make_batch(std::vector<Source> sources, std::shared_ptr<std::byte> slot) const {
  const size_t samples = sources.size();
  expect(samples > 0 && samples <= opened_.arrays(0).shape(0), "a wrong number of samples");
  Batch batch;
  batch.sources = std::move(sources);
  batch.in_shared_memory = slot != nullptr;
  batch.memory = std::move(slot);
  if (!batch.memory) batch.memory.reset(static_cast<std::byte*>(calloc(bytes_, 1)), free);
  if (!batch.memory) throw std::bad_alloc();
  for (auto encoded = encoded_.begin(); const v1::Array& described : opened_.arrays()) {
    Array& array = batch.arrays[described.name()] = {
        described.dtype(),
        {described.shape().begin(), described.shape().end()},
        {batch.memory.get() + described.offset(), samples * sample_bytes(*encoded++)}};
    array.shape[0] = samples;
  }
  for (const auto& [name, member] : {std::pair{"image", &batch.image},
                                     {"prob", &batch.prob},
                                     {"dist_and_mask", &batch.dist_and_mask},
                                     {"prob_class", &batch.prob_class},
                                     {"labels", &batch.labels}}) {
    if (batch.arrays.contains(name)) *member = batch.arrays[name];
  }
  return batch;
}

void Layout::expand(const v1::Packed& header, Section payload, Batch& batch) const {
  std::vector<std::byte*> outs;
  for (const v1::Array& array : opened_.arrays())
    outs.push_back(batch.memory.get() + array.offset());
  for (const v1::Packed::Sample& sample : header.samples()) {
    const auto& sizes = sample.section_bytes();
    const char* fault = expand_sample(encoded_, {sizes.data(), static_cast<size_t>(sizes.size())},
                                      payload, outs.data());
    expect(fault == nullptr, fault);
  }
  expect(payload.empty(), "a batch that is too long");
}

}  // namespace starfeed::client

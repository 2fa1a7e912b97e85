#include "layout.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>

#include "expect.h"

namespace starfeed::client {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(size_t) == 8);

// Beyond any real array, and low enough that sums of sizes cannot overflow.
constexpr size_t kMaxBytes = size_t{1} << 40;

size_t width_of(const std::string& dtype) {
  return dtype == "float16" ? 2 : dtype == "float32" ? 4 : 8;
}

size_t bytes_of(const v1::Array& array) {
  expect(array.shape_size() >= 3, "an array with too few axes");
  size_t bytes = width_of(array.dtype());
  for (const size_t extent : array.shape()) {
    expect(extent > 0 && extent <= kMaxBytes / bytes, "an array of an impossible size");
    bytes *= extent;
  }
  return bytes;
}

bool on_one_grid(const Array& a, const Array& b) {
  return std::equal(a.shape.begin(), a.shape.end() - 1, b.shape.begin(), b.shape.end() - 1);
}

void check_agreement(const Batch& full) {
  expect(!full.image.shape.empty() && !full.prob.shape.empty() && !full.dist_and_mask.shape.empty(),
         "too few arrays");
  const std::string& dtype = full.image.dtype;
  expect(dtype == "float32" || dtype == "float16", "an unknown dtype");
  expect(full.prob.shape.back() == 1 && full.dist_and_mask.shape.back() > 1,
         "arrays that disagree");
  for (const Array* target : {&full.prob, &full.dist_and_mask, &full.prob_class}) {
    expect(target->shape.empty() || (target->dtype == dtype && on_one_grid(*target, full.prob)),
           "arrays that disagree");
  }
  expect(full.labels.shape.empty() || full.labels.dtype == "int64", "an unknown dtype");
}

}  // namespace

Layout::Layout(const v1::Opened& opened) {
  std::map<std::string, Array Batch::*> awaited = {{"image", &Batch::image},
                                                   {"prob", &Batch::prob},
                                                   {"dist_and_mask", &Batch::dist_and_mask},
                                                   {"prob_class", &Batch::prob_class},
                                                   {"labels", &Batch::labels}};
  Batch full;
  for (const v1::Array& array : opened.arrays()) {
    const auto known = awaited.extract(array.name());
    expect(!known.empty(), "an unknown or repeated array");
    const size_t bytes = bytes_of(array);
    if (entries.empty()) batch_size = array.shape(0);
    expect(array.shape(0) == batch_size, "arrays that disagree");
    const size_t slot_bytes = opened.shared_memory().slot_bytes();
    expect(!opened.has_shared_memory() ||
               (bytes <= slot_bytes && array.offset() <= slot_bytes - bytes &&
                array.offset() % width_of(array.dtype()) == 0),
           "an array that does not fit its slot");
    const auto member = known.mapped();
    full.*member = {array.dtype(), {array.shape().begin(), array.shape().end()}, {}};
    entries.push_back({member, full.*member, bytes / batch_size, array.offset(), heap_bytes});
    heap_bytes += (bytes + 15) / 16 * 16;
  }
  check_agreement(full);
}

Batch Layout::make_batch(std::vector<Source> sources, std::shared_ptr<std::byte> slot) const {
  const size_t samples = sources.size();
  expect(samples > 0 && samples <= batch_size, "a wrong number of samples");
  Batch batch;
  batch.sources = std::move(sources);
  batch.in_shared_memory = slot != nullptr;
  batch.memory = std::move(slot);
  if (!batch.memory) batch.memory.reset(static_cast<std::byte*>(calloc(heap_bytes, 1)), free);
  if (!batch.memory) throw std::bad_alloc();
  for (const Entry& entry : entries) {
    Array& array = batch.*entry.member = entry.full;
    const size_t offset = batch.in_shared_memory ? entry.slot_offset : entry.heap_offset;
    array.shape[0] = samples;
    array.bytes = {batch.memory.get() + offset, samples * entry.sample_bytes};
  }
  return batch;
}

}  // namespace starfeed::client

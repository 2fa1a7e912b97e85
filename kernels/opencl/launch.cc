#include "kernels/opencl/launch.h"

#include <cstring>

#include "kernels/opencl/matrix_products.h"

namespace starfeed::opencl {
namespace {

constexpr size_t kWord = sizeof(int);

std::vector<OpTable> placed(std::vector<OpTable> ops, int sample, int lists_at) {
  for (OpTable& op : ops) {
    op.sample = sample;
    for (int& at : op.lists_at) at += lists_at;
  }
  return ops;
}

}  // namespace

Launch::Launch(const PatchSpec& patch) : lists_(sizeof(PatchTable) / kWord) {
  put(patch.shape, patch_.patch);
  patch_.dimensions = patch.dimensions;
  sizes_[kTables] = sizeof(PatchTable);
}

BufferName Launch::new_result_buffer() {
  if (next_result_ == kPlanesA) std::abort();  // BufferName must make more room.
  return static_cast<BufferName>(next_result_++);
}

BufferName Launch::new_work_buffer() {
  if (next_work_ == kBufferCount) std::abort();
  return static_cast<BufferName>(next_work_++);
}

void Launch::add_room_for_ops(const DevicePlan& sample, BufferSizes& sizes) const {
  const auto scratch = [&](BufferName name, size_t floats) {
    sizes[name] = std::max({sizes[name], floats * kWord, MatrixProducts::kTestBytes});
  };
  size_t planes = 0;
  for (const OpTable& op : sample.ops) {
    const PassKind kind = pass_kind(op);
    if (kind == PassKind::kSeparable) planes = sample.footprint.source.channels();
    if (kind == PassKind::kFourier) {
      for (const auto name : {kScratchA, kScratchB, kScratchC})
        scratch(name, 2 * volume(as_vec3(op.triple)));
    }
    if (kind == PassKind::kColour) {
      scratch(kScratchA, 4 * pixels());
      scratch(kScratchB, 3 * pixels());
    }
  }
  for (const OpTable& field : sample.displacements) {
    scratch(kScratchA, 3 * volume({patch_.patch[kZ], field.shape[kY], field.shape[kX]}));
    scratch(kScratchB, 3 * volume({patch_.patch[kZ], patch_.patch[kY], field.shape[kX]}));
  }
  sizes[kPlanesA] +=
      std::max<size_t>(planes, sample.displacements.empty() ? 0 : 3) * pixels() * kWord;
  sizes[kPlanesB] += planes * pixels() * kWord;
}

BufferSizes Launch::sizes_with(const DevicePlan& sample) const {
  const size_t pages = sample.footprint.most_pages;
  BufferSizes sizes = sizes_;
  sizes[kUploads] += pages * kPageBytes;
  sizes[kImages] += pixels() * sample.footprint.source.channels() * kWord;
  sizes[kLabels] += pixels() * kWord;
  add_room_for_ops(sample, sizes);
  for (const auto& target : targets) target->add_sizes(sample, sizes);

  // Each pointwise pass lists all samples, and no sample has more of them than ops.
  const size_t bounds =
      std::max(most_ops_, sample.ops.size()) * (samples() + 2) - most_ops_ * (samples() + 1);
  sizes[kTables] += sizeof(SampleTable) + sample.ops.size() * sizeof(OpTable) +
                    (2 * pages + sample.lists.size() + bounds) * kWord;
  return sizes;
}

void Launch::add(DevicePlan sample) {
  sizes_ = sizes_with(sample);
  patch_.channels = sample.footprint.source.channels();
  most_objects_ = std::max<size_t>(most_objects_, sample.table.object_count);
  most_ops_ = std::max(most_ops_, sample.ops.size());
  needs_products_ = needs_products_ || !sample.displacements.empty();
  for (const OpTable& op : sample.ops) {
    if (pass_kind(op) == PassKind::kFourier) fourier_shapes_.insert(as_vec3(op.triple));
    if (pass_kind(op) == PassKind::kColour) needs_products_ = true;
  }
  samples_.push_back(std::move(sample));
}

std::vector<Footprint> Launch::footprints() const {
  std::vector<Footprint> all;
  all.reserve(samples());
  for (const DevicePlan& sample : samples_) all.push_back(sample.footprint);
  return all;
}

LaunchTables Launch::tables(const ResidentPages& resident) const {
  LaunchTables result{lists_, {}, {}};
  std::vector<int>& words = result.words;
  PatchTable patch = patch_;
  patch.fresh_at = append(resident.fresh, words);
  int pages_at = append(resident.pages, words);
  int first_object = 0;
  std::vector<SampleTable> tables;
  std::vector<std::vector<OpTable>> ops;
  for (const DevicePlan& sample : samples_) {
    const auto number = static_cast<int>(tables.size());
    const int lists_at = append(sample.lists, words);
    SampleTable& table = tables.emplace_back(sample.table);
    table.normalization_at += lists_at;
    table.pages_at = std::exchange(pages_at, pages_at + static_cast<int>(sample.footprint.pages()));
    table.first_object = std::exchange(first_object, first_object + table.object_count + 1);
    table.displacement_slot = -1;
    ops.push_back(placed(sample.ops, number, lists_at));
    if (sample.displacements.empty()) continue;
    table.displacement_slot = static_cast<int>(result.displacements.size());
    result.displacements.push_back(placed(sample.displacements, number, lists_at));
  }
  result.schedule = schedule({ops.begin(), ops.end()}, words);
  patch.samples_at = append(tables, words);
  patch.ops_at = append(result.schedule.ops, words);
  std::memcpy(words.data(), &patch, sizeof patch);
  return result;
}

}  // namespace starfeed::opencl

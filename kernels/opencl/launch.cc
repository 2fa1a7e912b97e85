#include "kernels/opencl/launch.h"

#include <cstring>

#include "kernels/opencl/matrix_products.h"

namespace starfeed::opencl {

Launch::Launch(const PatchSpec& patch, size_t memory)
    : fourier_points_(std::min<size_t>(1 << 20, memory / 256)), lists_(sizeof(PatchTable) / kWord) {
  put(patch.shape, patch_.shape);
  patch_.pixels = static_cast<int>(volume(patch.shape));
  patch_.dimensions = patch.dimensions;
  sizes_[kTables] = sizeof(PatchTable);
}

BufferName Launch::new_work_buffer() {
  if (next_work_ == kBufferCount) std::abort();  // BufferName must make more room.
  return static_cast<BufferName>(next_work_++);
}

size_t Launch::results_at(size_t target) const {
  size_t each = with_labels ? pixels() * kWord : 0;
  for (size_t t = target + 1; t < targets.size(); ++t) each += targets[t]->result_bytes().most;
  return labels_at() + samples() * each;
}

// A plan's count is compiled into it, so a smaller group costs as much as a full one. A million
// points keep any device busy.
Fourier::Size Launch::fourier_size(const OpTable& op) const {
  const Vec3 shape = as_vec3(op.triple);
  return {shape, static_cast<int>(std::clamp<size_t>(fourier_points_ / volume(shape), 1, 4))};
}

void Launch::add_room_for_ops(const DevicePlan& sample, BufferSizes& sizes) const {
  const size_t channels = sample.footprint.source.channels();
  size_t first_planes = 3 * sample.displacements.size() * pixels();
  size_t second_planes = 0;
  const auto need = [&](size_t first, size_t second) {
    first_planes = std::max(first_planes, first);
    second_planes = std::max(second_planes, second);
  };
  for (const OpTable& op : sample.ops) {
    const PassKind kind = pass_kind(op);
    if (kind == PassKind::kMean) need(channels * 2 * kSumParts, 0);
    if (kind == PassKind::kRange) need(channels * 2, 0);
    if (kind == PassKind::kSeparable) need(channels * pixels(), channels * pixels());
    if (kind != PassKind::kFourier) continue;
    for (const auto name : {kScratchA, kScratchB, kScratchC})
      sizes[name] = std::max(sizes[name], 2 * fourier_size(op).points() * kWord);
  }
  sizes[kPlanesA] += first_planes * kWord;
  sizes[kPlanesB] += second_planes * kWord;
  for (const SmoothField& field : sample.displacements) {
    sizes[kScratchA] += 3 * volume({patch_.shape[kZ], field.points[kY], field.points[kX]}) * kWord;
    sizes[kScratchB] += 3 * volume({patch_.shape[kZ], patch_.shape[kY], field.points[kX]}) * kWord;
    sizes[kTables] += (1 + field.values.size()) * kWord;
    for (const auto& weights : field.weights) sizes[kTables] += weights.size() * kWord;
  }
  for (const auto name : {kScratchA, kScratchB})
    sizes[name] = std::max(sizes[name], MatrixProducts::kTestBytes);
}

BufferSizes Launch::sizes_with(const DevicePlan& sample) const {
  const size_t pages = sample.footprint.most_pages;
  BufferSizes sizes = sizes_;
  sizes[kUploads] += pages * kPageBytes;
  sizes[kResults] +=
      pixels() * (sample.footprint.source.channels() + (with_labels ? 1 : 0)) * kWord;
  sizes[kLabels] += pixels() * kWord;
  add_room_for_ops(sample, sizes);
  for (const auto& target : targets) {
    sizes[kResults] += target->result_bytes().most;
    target->add_sizes(sample, sizes);
  }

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
  most_objects_ = std::max<size_t>(most_objects_, sample.table.highest_label);
  has_padding_labels_ = has_padding_labels_ || sample.table.padding_label == kPaddingLabel;
  most_ops_ = std::max(most_ops_, sample.ops.size());
  scenes_ += sample.table.is_generated;
  needs_products_ = needs_products_ || !sample.displacements.empty();
  for (const OpTable& op : sample.ops) {
    if (pass_kind(op) == PassKind::kFourier) fourier_sizes_.insert(fourier_size(op));
  }
  footprints_.push_back(sample.footprint);
  samples_.push_back(std::move(sample));
}

std::vector<std::vector<int>> Launch::group_fields(LaunchTables& tables) const {
  using Weights = decltype(SmoothField::weights);
  std::vector<std::vector<int>> slots;
  std::vector<std::pair<const SmoothField*, int*>> left;
  slots.reserve(samples());
  for (const DevicePlan& sample : samples_) {
    std::vector<int>& sample_slots = slots.emplace_back(sample.displacements.size());
    for (size_t i = 0; i < sample_slots.size(); ++i)
      left.emplace_back(&sample.displacements[i], &sample_slots[i]);
  }
  for (int slot = 0; !left.empty();) {
    const Weights& weights = left.front().first->weights;
    FieldGroup& group = tables.fields.emplace_back();
    group.points = left.front().first->points;
    for (int axis = 0; axis < 3; ++axis)
      group.weights_at[axis] = append(weights[axis], tables.words);
    group.values_at = static_cast<int>(tables.words.size());
    group.count = std::erase_if(left, [&](const auto& each) {
      if (each.first->weights != weights) return false;
      append(each.first->values, tables.words);
      *each.second = slot++;
      return true;
    });
  }
  return slots;
}

LaunchTables Launch::tables(const ResidentPages& resident) const {
  LaunchTables result{lists_, {}, {}};
  std::vector<int>& words = result.words;
  PatchTable patch = patch_;
  patch.fresh_at = append(resident.fresh, words);
  int pages_at = append(resident.pages, words);
  int first_object = 0;
  const std::vector<std::vector<int>> slots = group_fields(result);
  std::vector<SampleTable> tables;
  std::vector<std::vector<OpTable>> ops;
  for (const DevicePlan& sample : samples_) {
    const auto number = static_cast<int>(tables.size());
    const int lists_at = append(sample.lists, words);
    SampleTable& table = tables.emplace_back(sample.table);
    table.normalization_at += lists_at;
    table.scene_at += lists_at;
    table.taps_at += lists_at;
    table.copies_at += lists_at;
    table.pages_at = std::exchange(pages_at, pages_at + static_cast<int>(sample.footprint.pages()));
    table.first_object = std::exchange(first_object, first_object + table.highest_label + 1);
    table.displacement_count = static_cast<int>(slots[number].size());
    table.displacements_at = append(slots[number], words);
    for (OpTable& op : ops.emplace_back(sample.ops)) {
      op.sample = number;
      for (int& at : op.lists_at) at += lists_at;
    }
  }
  result.schedule = schedule({ops.begin(), ops.end()}, words);
  patch.samples_at = append(tables, words);
  patch.ops_at = append(result.schedule.ops, words);
  std::memcpy(words.data(), &patch, sizeof patch);
  return result;
}

}  // namespace starfeed::opencl

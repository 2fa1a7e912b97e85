#include "kernels/opencl/launch.h"

#include <cstring>

#include "kernels/opencl/products.h"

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

Launch::Launch(const TargetSpec& spec, const RayTable& rays)
    : completes_(spec.completion_crop.has_value()),
      with_classes_(spec.with_classes),
      lists_(sizeof(PatchTable) / kWord) {
  // StarDist subsamples before the distance transform in 2D, and after it in 3D.
  const Vec3 field_step = spec.dimensions == 2 ? spec.grid : Vec3{1, 1, 1};
  put(spec.patch, patch_.patch);
  put(spec.crop(), patch_.crop);
  put(spec.grid, patch_.grid);
  put(spec.grid_shape(), patch_.cells);
  put(ceil_div(spec.inner(), field_step), patch_.field);
  put(field_step, patch_.field_step);
  patch_.dimensions = spec.dimensions;
  patch_.ray_count = rays.ray_count();
  patch_.mark_words = static_cast<int>(round_up<size_t>(cells(), kGroupSize) / 32);
  patch_.has_high = rays.most_steps(spec.patch) > 255 ? 1 : 0;
  patch_.rays_at = append(spec.rays, lists_);
  const auto costs = spec.squared_lengths();
  const auto class_pixels = spec.class_pixels();
  for (int axis = 0; axis < 3; ++axis) {
    patch_.costs_at[axis] = append(costs[axis], lists_);
    if (with_classes_) patch_.class_pixels_at[axis] = append(class_pixels[axis], lists_);
  }
  sizes_[kTables] = lists_.size() * kWord;
}

void Launch::add_room_for_ops(const EncodedSample& sample, BufferSizes& sizes) const {
  const auto scratch = [&](BufferName name, size_t floats) {
    sizes[name] = std::max({sizes[name], floats * kWord, Products::kTestBytes});
  };
  size_t planes = completes_ ? 1 : 0;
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

BufferSizes Launch::sizes_with(const EncodedSample& sample) const {
  const size_t pages = sample.footprint.most_pages;
  BufferSizes sizes = sizes_;
  sizes[kUploads] += pages * kPageBytes;
  sizes[kImages] += pixels() * sample.footprint.source.channels() * kWord;
  sizes[kLabels] += pixels() * kWord;
  sizes[kMarks] += kWord * 2 * patch_.mark_words;
  sizes[kRanks] += kWord * patch_.mark_words;
  sizes[kCells] += cells() * kWord;
  sizes[kCounts] += sizeof(SampleCounts);
  sizes[kLowSteps] += cells() * patch_.ray_count;
  sizes[kHighSteps] += patch_.has_high != 0 ? cells() * patch_.ray_count : 1;
  sizes[kSquares] += field_pixels() * kWord;
  sizes[kRelaxed] += field_pixels() * kWord;
  sizes[kMaxima] += (sample.table.object_count + 1) * kWord;
  sizes[kProb] += cells() * kWord;
  sizes[kDistMask] += completes_ ? cells() * kWord : 0;
  sizes[kClassLabels] += with_classes_ ? cells() * kWord : 0;
  add_room_for_ops(sample, sizes);

  // Each pointwise pass lists all samples, and no sample has more of them than ops.
  const size_t bounds =
      std::max(most_ops_, sample.ops.size()) * (samples() + 2) - most_ops_ * (samples() + 1);
  sizes[kTables] += sizeof(SampleTable) + sample.ops.size() * sizeof(OpTable) +
                    (2 * pages + sample.lists.size() + bounds) * kWord;
  return sizes;
}

void Launch::add(EncodedSample sample) {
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
  for (const EncodedSample& sample : samples_) all.push_back(sample.footprint);
  return all;
}

LaunchTables Launch::tables(const Residence& residence) const {
  LaunchTables result{lists_, {}, {}};
  std::vector<int>& words = result.words;
  PatchTable patch = patch_;
  patch.fresh_at = append(residence.fresh, words);
  int pages_at = append(residence.pages, words);
  int first_maximum = 0;
  std::vector<SampleTable> tables;
  std::vector<std::vector<OpTable>> ops;
  for (const EncodedSample& sample : samples_) {
    const auto number = static_cast<int>(tables.size());
    const int lists_at = append(sample.lists, words);
    SampleTable& table = tables.emplace_back(sample.table);
    table.normalization_at += lists_at;
    table.pages_at = std::exchange(pages_at, pages_at + static_cast<int>(sample.footprint.pages()));
    table.first_maximum = std::exchange(first_maximum, first_maximum + table.object_count + 1);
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

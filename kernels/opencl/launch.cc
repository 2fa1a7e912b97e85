#include "kernels/opencl/launch.h"

#include <bit>
#include <cstring>

namespace starfeed::opencl {
namespace {

constexpr size_t kWord = sizeof(int);

template <class From>
void put(const From& from, int (&to)[3]) {
  std::copy(from.begin(), from.end(), to);
}

// Returns where the values start.
template <class Values>
int append(const Values& values, std::vector<int>& words) {
  const size_t at = words.size();
  for (const auto& value : values) {
    const auto parts = std::bit_cast<std::array<int, sizeof value / kWord>>(value);
    for (const int part : parts) words.push_back(part);
  }
  return static_cast<int>(at);
}

OpTable table_of(const ScaleShift& op) { return {kScaleShift, op.scale, op.shift, {}}; }
OpTable table_of(const GaussianNoise& op) {
  return {kGaussianNoise, op.sigma, 0, {op.key[0], op.key[1]}};
}

SampleTable table_of(const SamplePlan& plan, const Footprint& footprint, std::vector<int>& words) {
  SampleTable table{};
  put(plan.source.shape, table.shape);
  put(plan.geometry.origin, table.origin);
  put(plan.geometry.source_axis, table.source_axis);
  put(plan.geometry.reversed, table.reversed);
  table.ignores_border = plan.geometry.border == Border::kIgnore ? 1 : 0;
  table.pixel_type = static_cast<int>(plan.source.pixels.index());
  table.label_bytes = footprint.label_bytes;
  table.object_count = plan.source.object_count;
  put(footprint.tile_bits, table.tile_bits);
  put(footprint.tiles.lo, table.first_tile);
  put(footprint.tiles.shape(), table.tile_count);
  table.pixel_pages = footprint.pixel_pages;
  table.normalization_at = append(plan.source.normalization, words);
  std::vector<OpTable> ops;
  for (const IntensityOp& op : plan.intensity) {
    ops.push_back(std::visit([](const auto& drawn) { return table_of(drawn); }, op));
  }
  table.ops_at = append(ops, words);
  table.op_count = static_cast<int>(ops.size());
  return table;
}

}  // namespace

Launch::Launch(const TargetSpec& spec, const RayTable& rays, int channels, bool with_labels)
    : shape_(spec.patch),
      cells_(volume(spec.grid_shape())),
      with_labels_(with_labels),
      rays_(spec.rays),
      costs_(spec.squared_lengths()) {
  // StarDist subsamples before the distance transform in 2D, and after it in 3D.
  const Vec3 field_step = spec.dimensions == 2 ? spec.grid : Vec3{1, 1, 1};
  field_pixels_ = volume(ceil_div(spec.patch, field_step));
  put(spec.patch, patch_.patch);
  put(spec.grid, patch_.grid);
  put(spec.grid_shape(), patch_.cells);
  put(ceil_div(spec.patch, field_step), patch_.field);
  put(field_step, patch_.field_step);
  patch_.dimensions = spec.dimensions;
  patch_.channels = channels;
  patch_.ray_count = rays.ray_count();
  patch_.mark_words = static_cast<int>(round_up<size_t>(cells_, kGroupSize) / 32);
  patch_.has_high = rays.most_steps(spec.patch) > 255 ? 1 : 0;
  sizes_[kTables] = sizeof(PatchTable) + rays_.size() * sizeof(Ray);
  for (const std::vector<float>& costs : costs_) sizes_[kTables] += costs.size() * kWord;
}

BufferSizes Launch::sizes_with(const SamplePlan& plan) const {
  const size_t pages = Footprint(plan, shape_).most_pages;
  BufferSizes sizes = sizes_;
  sizes[kUploads] += pages * kPageBytes;
  sizes[kTables] += sizeof(SampleTable) + 2 * pages * kWord +
                    plan.source.normalization.size_bytes() +
                    plan.intensity.size() * sizeof(OpTable);
  sizes[kImages] += pixels() * patch_.channels * kWord;
  sizes[kLabels] += pixels() * kWord;
  sizes[kMarks] += kWord * 2 * patch_.mark_words;
  sizes[kRanks] += kWord * patch_.mark_words;
  sizes[kCells] += cells_ * kWord;
  sizes[kCounts] += sizeof(SampleCounts);
  sizes[kLowSteps] += cells_ * patch_.ray_count;
  sizes[kHighSteps] += patch_.has_high != 0 ? cells_ * patch_.ray_count : 1;
  sizes[kSquares] += field_pixels_ * kWord;
  sizes[kRelaxed] += field_pixels_ * kWord;
  sizes[kMaxima] += (plan.source.object_count + 1) * kWord;
  sizes[kProb] += cells_ * kWord;
  return sizes;
}

void Launch::add(const SamplePlan& plan) {
  sizes_ = sizes_with(plan);
  footprints_.emplace_back(plan, shape_);
  has_intensity_ = has_intensity_ || !plan.intensity.empty();
  most_objects_ = std::max<size_t>(most_objects_, plan.source.object_count);
  plans_.push_back(plan);
}

std::vector<int> Launch::tables(const Residence& residence) const {
  std::vector<int> words((sizeof(PatchTable) + samples() * sizeof(SampleTable)) / kWord);
  PatchTable patch = patch_;
  patch.rays_at = append(rays_, words);
  for (int axis = 0; axis < 3; ++axis) patch.costs_at[axis] = append(costs_[axis], words);

  patch.fresh_at = append(residence.fresh, words);
  int pages_at = append(residence.pages, words);
  int first_maximum = 0;
  std::vector<SampleTable> tables;
  for (size_t i = 0; i < samples(); ++i) {
    SampleTable& table = tables.emplace_back(table_of(plans_[i], footprints_[i], words));
    table.pages_at = pages_at;
    table.first_maximum = first_maximum;
    pages_at += static_cast<int>(footprints_[i].pages());
    first_maximum += table.object_count + 1;
  }
  std::memcpy(words.data(), &patch, sizeof patch);
  std::memcpy(&words[sizeof patch / kWord], tables.data(), samples() * sizeof(SampleTable));
  return words;
}

}  // namespace starfeed::opencl

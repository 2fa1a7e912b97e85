#include "kernels/opencl/device_plan.h"

#include <map>

#include "kernels/opencl/fourier.h"
#include "kernels/plan/scene.h"

namespace starfeed::opencl {
namespace {

// Beyond this radius, a blur's taps cost more than three Fourier transforms.
constexpr int kLongestDirectReach = 32;

OpTable numbers(int kind, float first, float second = 0, const NoiseKey& key = {}) {
  OpTable table{};
  table.kind = kind;
  table.first = first;
  table.second = second;
  put(key, table.key);
  return table;
}

class Encoder {
 public:
  Encoder(const Vec3& patch, std::vector<int>& lists) : patch_(patch), lists_(lists) {}

  OpTable operator()(const ScaleShift& op) { return numbers(kScaleShift, op.scale, op.shift); }
  OpTable operator()(const GaussianNoise& op) {
    return numbers(kGaussianNoise, op.sigma, 0, op.key);
  }
  OpTable operator()(const ShotNoise& op) { return numbers(kShotNoise, op.photons, 0, op.key); }
  OpTable operator()(const Power& op) { return numbers(kPower, op.exponent); }
  OpTable operator()(const Clip& op) { return numbers(kClip, op.low, op.high); }
  OpTable operator()(const Contrast& op) { return numbers(kContrast, op.factor); }

  OpTable operator()(const Stretch& op) {
    OpTable table = numbers(kStretch, op.low, op.high);
    table.third = Stretch::kLeastRange;
    put(Vec3{op.from, Stretch::kLowProbes, Stretch::kProbes}, table.triple);
    return table;
  }

  OpTable operator()(const Gain& op) {
    const SmoothField& field = *op.field;
    OpTable table = numbers(kGain, 0);
    put(field.points, table.shape);
    for (int axis = 0; axis < 3; ++axis) table.lists_at[axis] = list(field.weights[axis]);
    table.lists_at[3] = list(field.values);
    return table;
  }

  OpTable operator()(const ImpulseNoise& op) {
    OpTable table = numbers(kImpulseNoise, op.low, op.high, op.key);
    table.third = op.share;
    return table;
  }

  OpTable operator()(const Fill& op) {
    OpTable table = numbers(kFill, op.value);
    put(op.box.lo, table.triple);
    put(op.box.shape(), table.shape);
    return table;
  }

  OpTable operator()(const Blur& op) {
    const bool wide = std::ranges::max(op.reach) > kLongestDirectReach;
    OpTable table = numbers(wide ? kWideBlur : kBlur, op.mix);
    for (int axis = 0; axis < 3; ++axis) {
      table.shape[axis] = static_cast<int>(op.taps[axis].size());
      table.lists_at[axis] = list(op.taps[axis]);
    }
    if (wide) put(Fourier::shape_for(patch_, op.reach), table.triple);
    return table;
  }

  OpTable operator()(const Convolution& op) {
    OpTable table = numbers(kConvolution, 1);
    put(op.kernel->shape, table.shape);
    put(Fourier::shape_for(patch_, op.reach), table.triple);
    table.lists_at[3] = list(op.kernel->weights);
    return table;
  }

  OpTable operator()(const Coarsen& op) {
    OpTable table = numbers(kCoarsen, 1);
    put(op.bins, table.shape);
    return table;
  }

  OpTable operator()(const ColourMatrix& op) {
    OpTable table = numbers(op.in_density ? kDensityMatrix : kColourMatrix, ColourMatrix::kDarkest);
    put(op.channels, table.triple);
    table.lists_at[3] = append(op.matrix, lists_);
    return table;
  }

 private:
  // The ops of several channels may share one.
  int list(const std::vector<float>& values) {
    const auto [entry, added] = listed_.try_emplace(&values);
    if (added) entry->second = append(values, lists_);
    return entry->second;
  }

  Vec3 patch_;
  std::vector<int>& lists_;
  std::map<const std::vector<float>*, int> listed_;
};

// Returns where it starts.
int append_scene(const Scene& scene, std::vector<int>& lists) {
  const int start = append(std::array<int, kSceneListCount>{}, lists);
  const auto add = [&](int which, const auto& values) {
    const int at = append(values, lists);
    lists[start + which] = at - start;
  };
  add(kSceneTableList, std::span(&scene.table, 1));
  add(kObjectList, scene.objects);
  add(kArmList, scene.arms);
  add(kWeightList, scene.weights);
  add(kBandStartList, scene.band_starts);
  add(kBandObjectList, scene.band_objects);
  return start;
}

}  // namespace

DevicePlan::DevicePlan(const SamplePlan& plan, const Vec3& patch) : footprint(plan, patch) {
  const Geometry& geometry = plan.geometry;
  put(plan.source.shape, table.shape);
  put(geometry.origin, table.origin);
  put(geometry.source_axis, table.source_axis);
  put(geometry.reversed, table.reversed);
  table.ignores_border = geometry.border == Border::kIgnore ? 1 : 0;
  table.pixel_type = static_cast<int>(plan.source.pixels.index());
  table.label_bytes = footprint.label_bytes;
  table.object_count = plan.source.object_count;
  table.highest_label = plan.source.highest_label();
  table.cut_mark = plan.source.cut_mark;
  table.hole_mark = plan.source.hole_mark;
  table.padding_label = plan.padding_label();
  table.copy_count = -1;
  if (plan.source.reflections) {
    table.copy_count = static_cast<int>(plan.source.reflections->copies.size());
    table.copies_at = append(plan.source.reflections->copies, lists);
  }
  put(footprint.tile_bits, table.tile_bits);
  put(footprint.tiles.lo, table.first_tile);
  put(footprint.tiles.shape(), table.tile_count);
  table.pixel_pages = footprint.pixel_pages;
  table.normalization_at = append(plan.source.normalization, lists);
  if (plan.scene) {
    table.is_generated = 1;
    table.scene_at = append_scene(*plan.scene, lists);
  }

  Encoder encode(patch, lists);
  for (const IntensityOp& op : plan.intensity) {
    ops.push_back(std::visit(encode, op.kind));
    ops.back().channel = op.channel;
  }
  if (!geometry.warp) return;
  table.is_warped = 1;
  const Box& box = footprint.pixels;
  put(box.lo, table.box_origin);
  put(box.shape(), table.box_shape);
  const Geometry::Rows rows = geometry.rows(patch, box.lo);
  for (int axis = 0; axis < 3; ++axis) {
    put(rows[axis], table.rows[axis]);
    table.frequency[axis] = mirror_frequency(table.box_shape[axis]);
  }
  displacements = geometry.warp->displacements;
  table.is_nearest = static_cast<int>(geometry.warp->is_nearest);
  table.tap_count = geometry.warp->is_nearest ? 0 : static_cast<int>(geometry.warp->taps.size());
  table.taps_at = append(geometry.warp->taps, lists);
}

}  // namespace starfeed::opencl

// The samples that go to the device together, with the tables and buffer sizes that they need.
#pragma once

#include <set>
#include <vector>

#include "kernels/opencl/buffers.h"
#include "kernels/opencl/encoded_sample.h"
#include "kernels/opencl/passes.h"
#include "kernels/ray_table.h"

namespace starfeed::opencl {

struct LaunchTables {
  std::vector<int> words;
  Schedule schedule;
  std::vector<std::vector<OpTable>> displacements;  // By slot.
};

// It refers to nothing but the source data, so a hung driver may keep it for ever.
class Launch {
 public:
  // Without samples. Every launch of a recipe starts as a copy of such a one.
  Launch(const TargetSpec& spec, const RayTable& rays);

  void add(EncodedSample sample);
  // With one more sample.
  BufferSizes sizes_with(const EncodedSample& sample) const;

  size_t samples() const { return samples_.size(); }
  const PatchTable& patch() const { return patch_; }
  Vec3 shape() const { return as_vec3(patch_.patch); }
  size_t pixels() const { return volume(shape()); }
  size_t cells() const { return volume(as_vec3(patch_.cells)); }
  size_t field_pixels() const { return volume(as_vec3(patch_.field)); }
  size_t most_objects() const { return most_objects_; }
  int32_t object_count(size_t sample) const { return samples_[sample].table.object_count; }
  bool completes() const { return completes_; }
  bool with_classes() const { return with_classes_; }
  const BufferSizes& sizes() const { return sizes_; }
  std::vector<Footprint> footprints() const;

  // What the libraries must have compiled.
  const std::set<Vec3>& fourier_shapes() const { return fourier_shapes_; }
  bool needs_products() const { return needs_products_; }

  // `residence` is the tile cache's answer to footprints().
  LaunchTables tables(const Residence& residence) const;

  bool with_labels = false;

 private:
  void add_room_for_ops(const EncodedSample& sample, BufferSizes& sizes) const;

  bool completes_;
  bool with_classes_;
  PatchTable patch_{};
  std::vector<int> lists_;  // Those of the PatchTable.
  std::vector<EncodedSample> samples_;
  BufferSizes sizes_{};
  size_t most_objects_ = 0;
  size_t most_ops_ = 0;
  std::set<Vec3> fourier_shapes_;
  bool needs_products_ = false;
};

}  // namespace starfeed::opencl

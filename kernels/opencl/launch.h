// The samples that go to the device together, with the tables and buffer sizes that they need.
#pragma once

#include <span>
#include <vector>

#include "kernels/opencl/buffers.h"
#include "kernels/opencl/tile_cache.h"
#include "kernels/ray_table.h"

namespace starfeed::opencl {

// It refers to nothing but the source data, so a hung driver may keep it for ever.
class Launch {
 public:
  Launch(const TargetSpec& spec, const RayTable& rays, int channels, bool with_labels);

  void add(const SamplePlan& plan);
  // With one more sample.
  BufferSizes sizes_with(const SamplePlan& plan) const;

  size_t samples() const { return plans_.size(); }
  const PatchTable& patch() const { return patch_; }
  size_t pixels() const { return volume(shape_); }
  size_t cells() const { return cells_; }
  size_t field_pixels() const { return field_pixels_; }
  size_t most_objects() const { return most_objects_; }
  bool with_labels() const { return with_labels_; }
  bool has_intensity() const { return has_intensity_; }
  const BufferSizes& sizes() const { return sizes_; }
  std::span<const Footprint> footprints() const { return footprints_; }

  // `residence` is the tile cache's answer to footprints().
  std::vector<int> tables(const Residence& residence) const;

 private:
  Vec3 shape_;
  size_t cells_;
  size_t field_pixels_;
  bool with_labels_;
  bool has_intensity_ = false;
  PatchTable patch_{};
  std::vector<Ray> rays_;
  std::array<std::vector<float>, 3> costs_;
  std::vector<SamplePlan> plans_;
  std::vector<Footprint> footprints_;
  BufferSizes sizes_{};
  size_t most_objects_ = 0;
};

}  // namespace starfeed::opencl

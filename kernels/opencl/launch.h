// The samples that go to the device together, with the tables and buffer sizes that they need.
#pragma once

#include <atomic>
#include <set>
#include <vector>

#include "kernels/opencl/device_target.h"
#include "kernels/opencl/fourier.h"
#include "kernels/opencl/op_fusion.h"

namespace starfeed::opencl {

inline constexpr size_t kWord = sizeof(int);

// Displacement fields with the same weights, which take consecutive slots.
struct FieldGroup {
  Vec3 points;
  Vec3 weights_at;
  int values_at;  // float [field][z][y][x][component]
  size_t count;
};

struct LaunchTables {
  std::vector<int> words;
  Schedule schedule;
  std::vector<FieldGroup> fields;
};

// It refers to nothing but the source data, so a hung driver may keep it for ever.
class Launch {
 public:
  // Without samples. Every launch of a recipe starts as a copy of such a one.
  // `memory` is what it may usually take.
  Launch(const PatchSpec& patch, size_t memory);

  // For the targets, before any sample is added.
  BufferName new_work_buffer();
  // Returns where the values start in the tables.
  template <class Values>
  int add_list(const Values& values) {
    sizes_[kTables] += std::span(values).size_bytes();
    return append(values, lists_);
  }

  void add(DevicePlan sample);
  // With one more sample.
  BufferSizes sizes_with(const DevicePlan& sample) const;

  size_t samples() const { return samples_.size(); }
  size_t scenes() const { return scenes_; }
  const PatchTable& patch() const { return patch_; }
  Vec3 shape() const { return as_vec3(patch_.shape); }
  size_t pixels() const { return volume(shape()); }
  size_t most_objects() const { return most_objects_; }
  bool has_padding_labels() const { return has_padding_labels_; }
  const SourceView& source(size_t sample) const { return samples_[sample].footprint.source; }
  const BufferSizes& sizes() const { return sizes_; }
  std::span<const Footprint> footprints() const { return footprints_; }

  // Bytes into kResults.
  size_t labels_at() const { return samples() * pixels() * patch_.channels * sizeof(float); }
  // The first target's are last: only StarDist's vary in length, and their unused end stays behind.
  size_t results_at(size_t target) const;

  Fourier::Size fourier_size(const OpTable& op) const;
  // What the libraries must have compiled.
  const std::set<Fourier::Size>& fourier_sizes() const { return fourier_sizes_; }
  bool needs_products() const { return needs_products_; }

  // `resident` is the tile cache's answer to footprints().
  LaunchTables tables(const ResidentPages& resident) const;

  std::vector<std::shared_ptr<const DeviceTarget>> targets;
  bool with_labels = false;
  // Of the first target's results, for each sample. A recipe's launches share it.
  std::shared_ptr<std::atomic<size_t>> foreseen_bytes = std::make_shared<std::atomic<size_t>>();

 private:
  void add_room_for_ops(const DevicePlan& sample, BufferSizes& sizes) const;

  // Returns each sample's slots.
  std::vector<std::vector<int>> group_fields(LaunchTables& tables) const;

  PatchTable patch_{};
  size_t fourier_points_;
  std::vector<int> lists_;  // Room for the PatchTable, and the targets' lists.
  int next_work_ = kFirstWork;
  std::vector<DevicePlan> samples_;
  std::vector<Footprint> footprints_;
  BufferSizes sizes_{};
  size_t most_objects_ = 0;
  size_t most_ops_ = 0;
  size_t scenes_ = 0;
  std::set<Fourier::Size> fourier_sizes_;
  bool needs_products_ = false;
  bool has_padding_labels_ = false;
};

}  // namespace starfeed::opencl

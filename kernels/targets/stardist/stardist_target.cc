#include "kernels/targets/stardist/stardist_target.h"

#include "kernels/targets/stardist/completion.h"

namespace starfeed::stardist {
namespace {

class CpuKernel {
 public:
  CpuKernel(const Spec& spec, ThreadPool& pool)
      : spec_(spec), table_(spec), class_pixels_(spec.class_pixels()) {
    if (spec.completion_crop) {
      completion_.emplace(spec, table_, pool);
    } else {
      plain_.emplace(spec, table_, pool);
    }
  }

  PackedTarget compute(const LabelPatch& patch, StageTimer timer) {
    const std::shared_ptr<Packed> out = results_.acquire();
    if (completion_) {
      completion_->make(patch, *out, timer);
    } else {
      plain_->make(patch.labels, *out, {}, timer);
    }
    if (spec_.class_count > 0) {
      const auto picked = class_labels_.acquire();
      pick_class_labels(patch.labels, *picked);
      encode_classes(*picked, patch.classes, *out);
    }
    return {out->sections(), out};
  }

 private:
  void pick_class_labels(std::span<const int32_t> labels, Buffer<int32_t>& out) const {
    out.resize(volume(spec_.grid_shape()));
    int32_t* next = out.data();
    for (const int z : class_pixels_[kZ]) {
      for (const int y : class_pixels_[kY]) {
        const int32_t* row = &labels[flat_index(spec_.patch, z, y, 0)];
        for (const int x : class_pixels_[kX]) *next++ = row[x];
      }
    }
  }

  const Spec& spec_;
  const RayTable table_;
  const std::array<std::vector<int>, 3> class_pixels_;
  std::optional<DistancesAndProb> plain_;
  std::optional<ShapeCompletion> completion_;
  ObjectPool<Packed> results_;
  ObjectPool<Buffer<int32_t>> class_labels_;
};

}  // namespace

std::vector<ArraySpec> StarDistTarget::arrays() const {
  const Vec3 shape = spec_.grid_shape();
  const auto rays = static_cast<uint32_t>(spec_.rays.size());
  const auto classes = static_cast<uint32_t>(spec_.class_count);
  const bool completes = spec_.completion_crop.has_value();
  const Encoding prob{
      .values = Packed::kProb, .spans = Packed::kForeground, .ignored_spans = Packed::kIgnored};
  const Encoding dist_and_mask{.values = completes ? Packed::kDistMask : Packed::kProb,
                               .codes = Packed::kSteps,
                               .spans = Packed::kForeground,
                               .table_channels = rays,
                               .zero_clears = completes};
  const Encoding prob_class{.codes = Packed::kClassCodes,
                            .lengths = Packed::kClassLengths,
                            .table_channels = classes + 1,
                            .first_code = kFirstClassCode};
  std::vector<ArraySpec> arrays{{"prob", ValueType::kFloat, shape, 1, prob},
                                {"dist_and_mask", ValueType::kFloat, shape, rays + 1, dist_and_mask,
                                 [this] { return RayTable(spec_).distances(); }}};
  if (classes > 0) {
    arrays.push_back({"prob_class", ValueType::kFloat, shape, classes + 1, prob_class,
                      [this] { return class_table(spec_.class_count); }});
  }
  return arrays;
}

Target::Memory StarDistTarget::memory() const {
  const double length = RayTable::length_needed(spec_);
  const auto rays = static_cast<double>(spec_.rays.size());
  // If all of the patch is foreground.
  return {length * rays * (sizeof(RayTable::Probe) + 16),
          static_cast<double>(volume(spec_.grid_shape())) * (rays * (length > 256 ? 2 : 1) + 24)};
}

Target::Kernel StarDistTarget::make_cpu_kernel(ThreadPool& pool) const {
  return std::bind_front(&CpuKernel::compute, std::make_shared<CpuKernel>(spec_, pool));
}

}  // namespace starfeed::stardist

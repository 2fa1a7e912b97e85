#include "kernels/targets/foreground/patch_objects.h"

#include "kernels/base/object_pool.h"

namespace starfeed {

void PatchObjects::find(std::span<const int32_t> labels, const Vec3& patch) {
  shape = patch;
  find_runs(labels, shape, runs);
  ranks.resize(runs.size());
  pixels = 0;
  foreground.clear();
  ignored.clear();
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    const Span span{static_cast<uint32_t>(flat_index(shape, run.z, run.y, run.begin)),
                    static_cast<uint32_t>(run.end - run.begin)};
    ranks[i] = pixels;
    pixels += run.label > 0 ? span.length : 0;
    append_span(span, run.label > 0 ? foreground : ignored);
  }
}

std::vector<ArraySpec> VectorTarget::arrays() const {
  return {{array_, ValueType::kFloat, patch_, dimensions_, {.values = 1, .spans = 2}}};
}

Target::Memory VectorTarget::memory() const {
  return {.per_sample = static_cast<double>(volume(patch_)) * (4 * dimensions_ + 4)};
}

Target::Kernel VectorTarget::make_packer() const {
  return kernel_from(
      [this](const LabelPatch& patch, PatchObjects& objects, std::span<float> vectors) {
        const size_t width = dimensions_;
        float* out = vectors.data();
        for (const Span& span : objects.foreground)
          out = std::copy_n(&patch.from_device[span.start * width], span.length * width, out);
      });
}

std::vector<Panel> VectorTarget::panels() const {
  const auto show = [this](const SampleArrays& arrays, const Slice& slice) {
    return by_pixel(arrays, patch_,
                    [this, slice, vectors = arrays.get<float>(array_)](int64_t pixel) {
                      const float* vector = &vectors[pixel * dimensions_];
                      return paint::Direction{vector[component_along(slice.row_axis)],
                                              vector[component_along(slice.column_axis)]};
                    });
  };
  return {{array_, show}};
}

Target::Kernel VectorTarget::kernel_from(Fill fill) const {
  struct Result {
    PatchObjects objects;
    Buffer<float> vectors;
  };
  return [this, fill = std::move(fill), results = ObjectPool<Result>()](const LabelPatch& patch,
                                                                        StageTimer timer) {
    const std::shared_ptr<Result> out = results.acquire();
    out->objects.find(patch.labels, patch_);
    out->vectors.resize(out->objects.pixels * dimensions_);
    timer.lap(Stage::kPacking);
    fill(patch, out->objects, out->vectors);
    timer.lap(Stage::kDistances);
    return PackedTarget{{std::span<const float>(out->vectors), section_of(out->objects.foreground)},
                        out};
  };
}

}  // namespace starfeed

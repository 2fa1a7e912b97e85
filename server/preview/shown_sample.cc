#include "server/preview/shown_sample.h"

#include <cstring>

#include "server/pipeline/batch_writer.h"

namespace starfeed {

stardist::Spec shown_spec(const Recipe& recipe) {
  if (recipe.has_target("stardist")) return stardist::spec_of(recipe);
  return {recipe.dimensions, recipe.patch, {1, 1, 1}, recipe.anisotropy, {}};
}

ShownSample::ShownSample(Pipeline& pipeline, ThreadPool& pool, uint64_t number) {
  const stardist::Spec spec = shown_spec(pipeline.recipe());
  BatchWriter writer(pipeline, pool, true);
  Buffer<std::byte> memory;
  memory.assign(writer.layout().bytes, {});
  DenseSlot slot(memory.data(), pipeline.recipe().batch_size);
  const auto take = [&]<class T>(std::string_view wanted, std::vector<T>& to) {
    const ArrayLayout* array = writer.layout().find(wanted);
    if (array == nullptr) return;
    to.resize(array->sample_bytes / sizeof(T));
    std::memcpy(to.data(), &memory[array->offset], array->sample_bytes);
  };

  BatchPlan plan = pipeline.plan(number);
  name = plan.sources[0]->name;
  writer.write_dense(plan, slot);
  take("image", image);
  take("prob", prob);
  take("dist_and_mask", dist_and_mask);
  take("prob_class", prob_class);
  const auto take_cropped = [&]<class T>(std::string_view wanted, std::vector<T>& to) {
    std::vector<T> whole;
    take(wanted, whole);
    const auto channels = static_cast<int>(whole.size() / volume(spec.patch));
    to.resize(volume(spec.inner()) * channels);
    if (channels > 0) copy_cropped(whole.data(), spec.patch, channels, spec.crop(), to.data());
  };
  take_cropped("flows", flows);
  take_cropped("hv", hv);
  take_cropped("semantic", semantic);
  take_cropped("weights", weights);
  take_cropped("class_map", class_map);
  take_cropped("labels", labels);

  SamplePlan& sample = plan.samples[0];
  Geometry plain;
  plain.border = sample.geometry.border;
  for (int axis = 0; axis < 3; ++axis) {  // About the same centre, if the window was turned.
    plain.origin[axis] = sample.geometry.origin[axis] +
                         (sample.geometry.window_shape(spec.patch)[axis] - spec.patch[axis]) / 2;
  }
  const SourceImage& original = pipeline.original_of(number * pipeline.recipe().batch_size);
  for (int axis = 0; axis < 3; ++axis)
    plain.origin[axis] += plan.sources[0]->origin[axis] - original.origin[axis];
  plan.sources[0] = &original;
  sample.source = original.view();
  sample.geometry = plain;
  sample.intensity.clear();
  writer.write_dense(plan, slot);
  take("image", source);
}

}  // namespace starfeed

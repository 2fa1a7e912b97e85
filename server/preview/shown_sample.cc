#include "server/preview/shown_sample.h"

#include <fmt/format.h>
#include "server/pipeline/batch_writer.h"
#include "server/synthetic/generated_sample.h"

namespace starfeed {

ShownSample show_sample(Pipeline& pipeline, ThreadPool& pool, uint64_t number) {
  BatchWriter writer(pipeline, pool, true);
  Buffer<std::byte> memory;
  memory.assign(writer.layout().bytes, {});
  DenseSlot slot(memory.data(), 1);
  BatchPlan plan = pipeline.plan(number);
  const auto render = [&] {
    writer.write_dense(plan, slot);
    SampleArrays arrays;
    for (const ArrayLayout& array : writer.layout().arrays)
      arrays.by_name[array.name].assign(&memory[array.offset],
                                        &memory[array.offset] + array.sample_bytes);
    return arrays;
  };
  const auto copy_of = [](auto values) { return std::vector(values.begin(), values.end()); };
  const Vec3& patch = pipeline.recipe().patch;
  const SourceImage& image = *plan.sources[0];
  const std::vector<SourceFacts>& sources = pipeline.recipe().facts.sources;
  const bool names_source = sources.size() > 1 && !image.is_generated;
  // A source without a name has a path, whose end tells most.
  const std::filesystem::path source = names_source ? sources[image.source].name : "";
  const std::filesystem::path end = source.parent_path().filename() / source.filename();
  ShownSample shown{names_source ? fmt::format("{}, {}", end.string(), image.name) : image.name,
                    patch, writer.layout().crop};
  shown.arrays = render();
  shown.image = copy_of(shown.arrays.get<float>("image"));
  shown.labels = copy_of(shown.arrays.get<int64_t>("labels"));

  SamplePlan& sample = plan.samples[0];
  if (sample.scene) {
    sample.intensity = generate_sample(pipeline.recipe(), pipeline.split(), number).plan.intensity;
    shown.source = copy_of(render().get<float>("image"));
    return shown;
  }
  Geometry plain;
  plain.border = sample.geometry.border;
  for (int axis = 0; axis < 3; ++axis) {  // About the same centre, if the window was turned.
    plain.origin[axis] = sample.geometry.origin[axis] +
                         (sample.geometry.window_shape(patch)[axis] - patch[axis]) / 2;
  }
  const SourceImage& original = *pipeline.original_of(number);
  for (int axis = 0; axis < 3; ++axis)
    plain.origin[axis] += plan.sources[0]->origin[axis] - original.origin[axis];
  plan.sources[0] = &original;
  sample.source = original.view();
  sample.geometry = plain;
  sample.intensity.clear();
  shown.source = copy_of(render().get<float>("image"));
  return shown;
}

}  // namespace starfeed

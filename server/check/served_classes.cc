#include "server/check/served_classes.h"

#include <numeric>

#include "kernels/cpu/cpu_backend.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {

std::map<int32_t, double> served_class_shares(const Dataset& data, Recipe recipe,
                                              ThreadPool& pool) {
  const int64_t patches = std::clamp<int64_t>((int64_t{1} << 26) / volume(recipe.patch), 1, 1024);
  recipe.targets.clear();
  recipe.class_count = 0;
  recipe.batch_size = 1;
  recipe.synthetic.share = 0;  // Generated cells have no class.
  recipe.layers.clear();
  recipe.views.clear();
  std::erase_if(recipe.augment, std::mem_fn(&Step::is_intensity));
  const std::unique_ptr<Backend> backend = cpu::make_backend(pool);
  Pipeline pipeline(data, *backend, recipe, Split::kTrain);
  std::vector<int64_t> pixels(kMaxClasses + 1);
  for (int64_t index = 0; index < patches; ++index) {
    const BatchPlan plan = pipeline.plan(index);
    const std::span<const int32_t> classes = plan.samples[0].source.classes;
    pipeline.make(plan, {.with_labels = true}, [&](size_t /*i*/, const Sample& sample) {
      for (const int32_t label : sample.labels) {
        if (label > 0 && classes[label] > 0) ++pixels[classes[label]];
      }
    });
  }
  const auto all = static_cast<double>(std::accumulate(pixels.begin(), pixels.end(), int64_t{0}));
  std::map<int32_t, double> shares;
  for (int32_t number = 1; number <= kMaxClasses; ++number) {
    if (pixels[number] > 0) shares[number] = static_cast<double>(pixels[number]) / all;
  }
  return shares;
}

}  // namespace starfeed

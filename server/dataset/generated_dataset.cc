#include "server/dataset/generated_dataset.h"

#include "kernels/cpu/cpu_backend.h"
#include "server/common/errors.h"
#include "server/common/text.h"
#include "server/synthetic/generated_sample.h"

namespace starfeed {
namespace {

SourceImage image_of(const std::string& name, const Sample& sample, const Recipe& recipe) {
  Pixels pixels{Buffer<float>(sample.image.begin(), sample.image.end()),
                std::vector<Normalization>(*recipe.facts.channels)};
  for (const float value : sample.image)
    pixels.largest = std::max<double>(pixels.largest, std::abs(value));
  Mask mask = encode_mask(name, Buffer<int32_t>(sample.labels.begin(), sample.labels.end()),
                          AxisLayout::plain(recipe.patch, 1));
  ObjectClasses unknown{"", std::vector(mask.ids.size(), kNoClass)};
  SourceImage image =
      make_source(name, std::move(pixels), std::move(mask), std::move(unknown), recipe.dimensions);
  image.is_generated = true;
  return image;
}

}  // namespace

Dataset generated_dataset(const Config& config, ThreadPool& pool) {
  const Recipe recipe = stream_recipe(config, "", config.declared_facts());
  const int64_t usual = recipe.dimensions == 2 ? 32 : 8;
  const int64_t count = recipe.validation_patches > 0 ? recipe.validation_patches : usual;
  const double bytes =
      static_cast<double>(count * volume(recipe.patch)) * (4 * *recipe.facts.channels + 2);
  if (bytes > static_cast<double>(config.memory_limit)) {
    throw ConfigError(
        "the {} generated validation patches take {}: lower validation_patches, or raise "
        "memory_limit.",
        count, format_bytes(bytes));
  }
  Dataset data;
  data.facts = recipe.facts;
  data.facts.dimensions = recipe.dimensions;
  data.is_normalised_by_percentiles = true;
  data.validation.resize(count);
  const std::unique_ptr<Backend> backend = cpu::make_backend(pool);
  const Renderer render = backend->make_renderer({recipe.dimensions, recipe.patch}, {});
  pool.parallel_for(count, 1, [&](int64_t i, int64_t /*end*/) {
    const GeneratedSample generated = generate_sample(recipe, Split::kValidation, i);
    render({&generated.plan, 1}, {.with_labels = true}, [&](size_t /*only*/, const Sample& sample) {
      data.validation[i] = image_of(generated.source->name, sample, recipe);
      data.validation[i].frame = i;
    });
  });
  std::vector<Extents> extents;
  for (const SourceImage& image : data.validation) {
    if (const auto median = image.median_extents()) extents.push_back(*median);
  }
  data.median_extents = median_of(std::move(extents));
  return data;
}

}  // namespace starfeed

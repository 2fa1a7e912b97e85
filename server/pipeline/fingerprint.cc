#include "server/pipeline/fingerprint.h"

#include <fmt/core.h>
#include <xxhash.h>

#include "server/common/text.h"
#include "server/config/recipe_keys.h"

namespace starfeed {
namespace {

template <class Values>
uint64_t hash_of(const Values& values) {
  return XXH3_64bits(values.data(), values.size() * sizeof values[0]);
}

uint64_t hash_of_constants(const Targets& targets) {
  std::vector<std::byte> all;
  for (const auto& target : targets) {
    const Section constants = target->host_constants();
    all.insert(all.end(), constants.begin(), constants.end());
  }
  return hash_of(all);
}

std::string digest_of(const std::string& text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string describe(const std::vector<SourceImage>& images, const PsfFiles& psfs) {
  std::string text;
  for (const SourceImage& image : images) {
    text += fmt::format(" {} {}", image.hash, hash_of(image.classes.by_code));
    if (image.weight) text += fmt::format(" {} {}", image.weight_group, *image.weight);
    for (const auto& layer : image.layers) text += fmt::format(" {}", layer ? layer->hash : 0);
  }
  for (const auto& [name, psf] : psfs)
    text += fmt::format(" {} {} {}", name, format_shape(psf->shape), hash_of(psf->weights));
  return text;
}

}  // namespace

std::string data_fingerprint(const Dataset& data) {
  return digest_of(describe(data.train, data.psfs) + "|" + describe(data.validation, {}));
}

std::string recipe_fingerprint(const Recipe& recipe) {
  return digest_of(fmt::format("{} {}", kArithmeticVersion, recipe_json(recipe)));
}

std::string backend_fingerprint(const Backend& backend, const Targets& targets) {
  return fmt::format("{}, constants {:016x}", backend.identity(), hash_of_constants(targets));
}

std::string stream_fingerprint(const Dataset& data, const Backend& backend, const Recipe& recipe,
                               Split split, const Targets& targets) {
  std::string text =
      fmt::format("{} {} {} {}", recipe_fingerprint(recipe), backend_fingerprint(backend, targets),
                  name_of(split), recipe.facts.targets_fill_holes);
  for (const double size : recipe.spacing()) text += fmt::format(" {}", size);
  for (const SourceImage& image : data.images_of(split)) {
    if (!recipe.source_augment.empty()) text += fmt::format(" {}", image.source);
  }
  return digest_of(text + describe(data.images_of(split), data.psfs));
}

}  // namespace starfeed

#include "server/pipeline/batch_layout.h"

#include <algorithm>
#include <bit>

#include "kernels/base/half.h"

namespace starfeed {
namespace {

struct Type {
  std::string_view name;
  size_t bytes;
  uint64_t minus_one = UINT64_MAX;
};

Type type_of(ValueType type, Dtype floats) {
  if (type == ValueType::kUint8) return {"uint8", 1};
  if (type == ValueType::kInt32) return {"int32", 4};
  if (type == ValueType::kInt64) return {"int64", 8};
  if (floats == Dtype::kFloat16) return {"float16", 2, to_half(-1)};
  return {"float32", 4, std::bit_cast<uint32_t>(-1.0F)};
}

}  // namespace

BatchLayout::BatchLayout(const Recipe& recipe, const Targets& targets, int channels,
                         bool has_labels, ValueType label_type)
    : has_labels(has_labels) {
  uint32_t sections = 0;
  // Returns the number of sections that the arrays use.
  const auto add = [&](std::vector<ArraySpec> specs) {
    const uint32_t before = sections;
    for (auto& [name, value_type, shape, depth, e, table] : specs) {
      for (uint32_t* number : {&e.values, &e.codes, &e.spans, &e.ignored_spans, &e.lengths}) {
        if (*number != 0) sections = std::max(sections, *number += before);
      }
      std::vector<uint64_t> sizes{static_cast<uint64_t>(recipe.batch_size)};
      for (const int size : recipe.spatial(shape)) sizes.push_back(size);
      if (depth) sizes.push_back(*depth);
      const Type type = type_of(value_type, recipe.dtype);
      const EncodedArray encoded{e, static_cast<size_t>(volume(shape)),
                                 static_cast<size_t>(depth.value_or(1)), type.bytes,
                                 type.minus_one};
      const size_t sample_bytes = encoded.pixels * encoded.channels * type.bytes;
      arrays.push_back({name, type.name, sizes, bytes, sample_bytes, encoded, table});
      bytes += round_up(sample_bytes * recipe.batch_size, kCacheLine);
    }
    return sections - before;
  };
  for (const auto& target : targets) crop = std::max(crop, target->crop());
  const auto add_image = [&](const std::string& name, int depth) {
    add({{name, ValueType::kFloat, cropped(recipe.patch, crop), depth, {.values = 1}}});
  };
  add_image("image", channels);
  for (const auto& target : targets) target_sections.push_back(add(target->arrays()));
  for (const size_t layer : recipe.layers)
    add_image(recipe.facts.layers[layer].name, recipe.facts.layers[layer].channels);
  for (const View& view : recipe.views) add_image(view.name, channels);
  if (has_labels) add({{"labels", label_type, recipe.patch, {}, {.values = 1, .lengths = 2}}});
}

const ArrayLayout* BatchLayout::find(std::string_view name) const {
  const auto found = std::find_if(arrays.begin(), arrays.end(),
                                  [&](const ArrayLayout& array) { return array.name == name; });
  return found == arrays.end() ? nullptr : &*found;
}

// Small batches go deep, to hide the round trip and to share messages. Large ones are split among
// the threads anyway.
uint32_t BatchLayout::usual_prefetch(int threads) const {
  constexpr size_t kBytesInFlight = 160 << 20;
  const size_t deep = std::max(16, 2 * threads);
  return static_cast<uint32_t>(std::clamp<size_t>(kBytesInFlight / bytes, 3, deep));
}

}  // namespace starfeed

// A batch's arrays: where each lies in a slot, and how each is packed. Clients follow this.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "kernels/targets/target.h"
#include "server/config/recipe.h"

namespace starfeed {

struct ArrayLayout {
  std::string name;
  std::string_view dtype;
  std::vector<uint64_t> shape;  // With the batch axis.
  size_t offset;
  size_t sample_bytes;
  EncodedArray encoded;  // With the batch's numbers for its sections, and no table yet.
  std::function<std::vector<float>()> make_table;
};

// The image comes first, then the targets' arrays, the layers, the views, and any labels. So do
// their sections.
struct BatchLayout {
  // The targets must outlive it.
  BatchLayout(const Recipe& recipe, const Targets& targets, int channels, bool has_labels,
              ValueType label_type = ValueType::kInt64);

  const ArrayLayout* find(std::string_view name) const;
  // How many batches to have in flight, where nobody says.
  uint32_t usual_prefetch(int threads) const;

  std::vector<ArrayLayout> arrays;
  std::vector<uint32_t> target_sections;  // How many of each target's are used.
  Vec3 crop{};                            // Of the image.
  bool has_labels;
  size_t bytes = 0;
};

}  // namespace starfeed

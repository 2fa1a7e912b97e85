// An image's values, kept as narrow as the file has them and normalised only when a patch is read.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "kernels/plan/sample_plan.h"
#include "server/config/data_config.h"
#include "server/image/mask.h"

namespace starfeed {

struct Pixels {
  // [z][y][x][channel]. Wider types become float, as they do in StarDist.
  std::variant<Buffer<uint8_t>, Buffer<int8_t>, Buffer<uint16_t>, Buffer<int16_t>, Buffer<float>>
      values;
  std::vector<Normalization> normalization;  // One per channel.
  double largest = 0;                        // The greatest magnitude after normalisation.
  std::vector<std::string> warnings{};
  // Of the sample that stands for a large frame. No result may then depend on a look at all values.
  std::optional<uint64_t> sample_hash{};
  bool is_remote = false;  // It has no values: patches fetch those that they need.

  const void* data() const {
    return std::visit([](const auto& all) -> const void* { return all.data(); }, values);
  }
  size_t bytes_per_pixel() const {
    return std::visit([](const auto& all) { return sizeof all[0]; }, values) * normalization.size();
  }
};

// Takes `raw` over if it is just this frame. `nan` stands in for what is not finite. Throws
// DataError.
Pixels prepare_pixels(const std::string& file, RawValues& raw, const AxisLayout& reading,
                      const NormalizeConfig& config, std::optional<double> nan = std::nullopt);

// For pixels that have been prepared with a divisor of 1.
void use_normalization(const std::vector<Normalization>& scales, Pixels& pixels);

// Normalises the parts of one slide alike, by their pixels that are not ignored. They have been
// prepared with a divisor of 1. Throws DataError.
void normalise_by_labelled(const std::string& file,
                           std::span<const std::pair<Pixels*, const Mask*>> parts,
                           const NormalizeConfig& config);

}  // namespace starfeed

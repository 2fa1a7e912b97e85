// Decides which of a file's axes are time, Z, Y, X and channels.
#pragma once

#include <string>
#include <vector>

#include "server/config/data_config.h"
#include "server/formats/raw_array.h"
#include "server/image/axis_layout.h"

namespace starfeed {

struct NamedAxes {
  std::string file;
  std::vector<Axis> axes;
  size_t value_bytes = 1;
};

struct PairAxisLayout {
  AxisLayout image;
  AxisLayout mask;        // Its channels are colours.
  std::string mask_axes;  // As data.mask_axes would name them.
};

// The configured names replace the file's, which may be wrong. Throws DataError.
std::vector<Axis> with_configured_names(const NamedAxes& file, const std::string& configured,
                                        std::string_view key);

std::string with_swapped(std::string axes, char one, char other);

// The one reading in which image and mask have the same frames, of the patch's dimensions.
// Throws DataError if there is none, or more than one.
PairAxisLayout read_axes(const NamedAxes& image, const NamedAxes& mask, int dimensions,
                         const ReadOptions& options);

}  // namespace starfeed

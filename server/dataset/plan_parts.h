// Where a frame is cut for data.validation.region, and to what size its parts are resampled.
#pragma once

#include "server/image/image_parts.h"
namespace starfeed {

// New pixels for each old one, along each axis. `median` is of the training objects. Throws
// DataError and ConfigError.
Vector resampling_factors(const Resampling& config, int dimensions,
                          const std::optional<Extents>& median, const SourceImage& frame);

// For each of a file's frames one part, or two if the cut for a held-out share goes through it.
// Throws DataError.
std::vector<ImagePart> plan_parts(std::span<const SourceImage> frames, const Vector& factors,
                                  double held_out_share);

}  // namespace starfeed

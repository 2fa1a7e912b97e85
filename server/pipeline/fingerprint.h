// The names of a stream's bytes, and of the things that they depend on.
#pragma once

#include <string>

#include "kernels/backend.h"
#include "server/pipeline/dataset.h"

namespace starfeed {

// Of both splits, as they are after reading and normalising.
std::string data_fingerprint(const Dataset& data);

// With the version of the arithmetic.
std::string recipe_fingerprint(const Recipe& recipe);

// Of all that the same data and recipe may round differently by: the back end, and the C library's
// sine, which gives the rays.
std::string backend_fingerprint(const Backend& backend, const std::vector<Ray>& rays);

std::string stream_fingerprint(const Dataset& data, const Backend& backend, const Recipe& recipe,
                               Split split, const std::vector<Ray>& rays);

}  // namespace starfeed

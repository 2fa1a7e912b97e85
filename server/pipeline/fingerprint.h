// Hashes of the data, the recipe and the back end. Equal hashes mean identical batches.
#pragma once

#include <string>

#include "kernels/backend/backend.h"
#include "server/dataset/dataset.h"

namespace starfeed {

// Of both splits, as they are after reading and normalising.
std::string data_fingerprint(const Dataset& data);

// With the version of the arithmetic.
std::string recipe_fingerprint(const Recipe& recipe);

// Of all that the same data and recipe may round differently by: the back end, and the C library.
std::string backend_fingerprint(const Backend& backend, const Targets& targets);

std::string stream_fingerprint(const Dataset& data, const Backend& backend, const Recipe& recipe,
                               Split split, const Targets& targets);

}  // namespace starfeed

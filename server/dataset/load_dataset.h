// The second stage of a data set: from whole pairs to the images of each split.
#pragma once

#include "server/dataset/dataset.h"
#include "server/dataset/load_files.h"

namespace starfeed {

// Where to cut and how far to resample depends on the objects, so data that needs either is loaded
// again.
Dataset make_dataset(LoadedFiles loaded, const LoadContext& context);

// Both stages. Throws DataError and ConfigError, for the first bad file by name, and logs the first
// warnings.
Dataset load_dataset(const Config& config, ThreadPool& pool,
                     const LoadProgress& progress = logged_progress());

// The first few.
void log_warnings(const Dataset& dataset);

}  // namespace starfeed

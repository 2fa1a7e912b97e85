// The data set of a config without `data`.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/config/config.h"
#include "server/dataset/dataset.h"

namespace starfeed {

// It has only a validation split: generated patches, which are kept as images. Throws ConfigError.
Dataset generated_dataset(const Config& config, ThreadPool& pool);

}  // namespace starfeed

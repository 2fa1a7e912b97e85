// The measured point-spread functions that data.psfs names.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "kernels/plan/intensity_ops.h"
#include "server/config/data_config.h"

namespace starfeed {

// Their weights add up to 1.
using PsfFiles = std::map<std::string, std::shared_ptr<const DenseKernel>>;

// Throws DataError.
PsfFiles load_psfs(const DataConfig& config, int dimensions);

}  // namespace starfeed

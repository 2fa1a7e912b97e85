// How the classes' shares come out in the patches, with the recipe's sampling and steps.
#pragma once

#include <map>

#include "kernels/base/thread_pool.h"
#include "server/dataset/dataset.h"

namespace starfeed {

// Of the pixels of objects with a class from 1 on, in the first training patches.
std::map<int32_t, double> served_class_shares(const Dataset& data, Recipe recipe, ThreadPool& pool);

}  // namespace starfeed

// Makes samples of images that may be in the cache, from which only their regions are read.
#pragma once

#include "kernels/backend/sample_maker.h"
#include "server/dataset/dataset.h"
#include "server/pipeline/batch_plan.h"

namespace starfeed {

// What a patch reads of the image: nothing, if that is in memory.
double region_bytes(const SourceImage& image, const Geometry& geometry, const Vec3& patch);

// Reads what the patch shows, if the image is in the cache. The result does not own the image.
SamplePlan with_region(SamplePlan sample, const SourceImage& image, const Vec3& patch);

[[noreturn]] void refuse_region(const SourceImage& image, double bytes,
                                const MemorySemaphore& room);

// Without the plan's extras. Throws DataError, ConfigError and DeviceFailure.
void make_samples(const BatchPlan& plan, SampleMaker& maker, const Dataset& data, const Vec3& patch,
                  const RenderOptions& options, const SampleSink& sink);

}  // namespace starfeed

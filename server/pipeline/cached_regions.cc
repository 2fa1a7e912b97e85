#include "server/pipeline/cached_regions.h"

#include "server/common/errors.h"
#include "server/loading/metadata_budget.h"

namespace starfeed {

double region_bytes(const SourceImage& image, const Geometry& geometry, const Vec3& patch) {
  if (!image.store) return 0;
  return static_cast<double>(volume(geometry.footprint(patch, image.mask.shape).shape()) *
                             (image.pixel_bytes() + image.code_bytes()));
}

SamplePlan with_region(SamplePlan sample, const SourceImage& image, const Vec3& patch) {
  const Region part = image.region(sample.geometry.footprint(patch, image.mask.shape));
  SourceView& view = sample.source;
  std::tie(view.shape, view.pixels, view.labels, view.key, view.owner) =
      std::tie(part.view.shape, part.view.pixels, part.view.labels, part.view.key, part.view.owner);
  for (int axis = 0; axis < 3; ++axis) sample.geometry.origin[axis] -= part.origin[axis];
  return sample;
}

void refuse_region(const SourceImage& image, double bytes, const MemorySemaphore& room) {
  throw ConfigError(
      "a patch reads {} of {} from the cache, but memory_limit leaves {} for that: raise "
      "memory_limit to {}, or use a smaller patch_size or a larger scale factor.",
      format_bytes(bytes), image.name, format_bytes(room.bytes()), memory_limit_for(bytes));
}

void make_samples(const BatchPlan& plan, SampleMaker& maker, const Dataset& data, const Vec3& patch,
                  const RenderOptions& options, const SampleSink& sink) {
  const auto is_stored = [](const SourceImage* image) { return image->store != nullptr; };
  if (std::none_of(plan.sources.begin(), plan.sources.end(), is_stored))
    return maker.make(plan.samples, options, sink);
  // A few samples at a time, so that the regions of a large batch do not fill the memory.
  constexpr double kBytesAtOnce = 16 << 20;
  for (size_t done = 0; done < plan.samples.size();) {
    size_t end = done;
    double bytes = 0;
    for (; end < plan.samples.size(); ++end) {
      const double more = region_bytes(*plan.sources[end], plan.samples[end].geometry, patch);
      // A rare sample that is a little larger than the trials' is let through, alone.
      if (more > 2 * data.regions->bytes()) refuse_region(*plan.sources[end], more, *data.regions);
      if (end > done && bytes + more > kBytesAtOnce) break;
      bytes += more;
    }
    const std::shared_ptr<void> room = data.regions->acquire(bytes);
    StageTimer timer(options.times);
    std::vector<SamplePlan> samples;
    for (size_t i = done; i < end; ++i) {
      const SamplePlan& sample = plan.samples[i];
      samples.push_back(sample.scene ? sample : with_region(sample, *plan.sources[i], patch));
    }
    timer.lap(Stage::kWindow);
    RenderOptions part = options;
    if (!part.images.empty()) part.images = part.images.subspan(done);
    maker.make(samples, part,
               [&](size_t slot, const Sample& sample) { sink(done + slot, sample); });
    done += samples.size();
  }
}

}  // namespace starfeed

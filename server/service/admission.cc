#include "server/service/admission.h"

#include <algorithm>

#include "server/common/errors.h"
#include "server/config/targets/targets.h"
#include "server/pipeline/batch_layout.h"

namespace starfeed {

uint32_t slot_count(uint32_t prefetch) {
  // Beyond those in flight: the batch in use, and the one that a loop holds until it has the next.
  constexpr uint32_t kLent = 2;
  // The client lends out no slot of its last two.
  return std::max(prefetch, 2U) + kLent;
}

StreamMemory stream_memory(const Recipe& recipe, const StreamOptions& shape) {
  const Targets targets = make_targets(recipe);
  const BatchLayout layout(recipe, targets, shape.channels, shape.with_labels || targets.empty());
  int extra_channels = shape.channels * static_cast<int>(recipe.views.size());
  for (const size_t layer : recipe.layers) extra_channels += recipe.facts.layers[layer].channels;
  Target::Memory all;
  for (const auto& target : targets) {
    all.per_stream += target->memory().per_stream;
    all.per_sample += target->memory().per_sample;
  }
  const auto pixels = static_cast<double>(volume(recipe.patch));
  // The image and three filter buffers, the labels, and the components' masks and distances.
  const double workspace =
      pixels * (16 * shape.channels + 4 * extra_channels + 16) + all.per_sample;
  // Given labels are at worst a run for each pixel, with an id and a class of its own.
  // Layers and views are held twice, as they are made before the images.
  const double per_pixel = 4 * shape.channels + 8 * extra_channels + (layout.has_labels ? 12 : 0) +
                           (shape.given_labels ? 64 : 0);
  const double batch_size = recipe.batch_size;
  const double packed = batch_size * (pixels * per_pixel + all.per_sample);
  const double slot = shape.shared_memory ? static_cast<double>(layout.bytes) : 0;
  return {layout.usual_prefetch(shape.threads), [=](uint32_t prefetch) {
            // One more packed batch is being sent. A stream with slots may ask for those too.
            return all.per_stream +
                   std::min<double>(shape.threads, prefetch * batch_size) * workspace +
                   (prefetch + 1) * packed + slot_count(prefetch) * slot;
          }};
}

MemoryBudget::Grant MemoryBudget::admit(double limit, uint32_t wanted,
                                        const std::function<double(uint32_t)>& bytes_for) {
  const double least = bytes_for(1);
  if (least > limit) {
    throw ConfigError(
        "a stream needs room for {}, but the daemon has {} of memory for streams "
        "(limits.stream_memory): lower batch_size, patch_size or n_rays, or use a coarser grid.",
        format_bytes(least), format_bytes(limit));
  }
  MutexLock lock(mutex_);
  const double left = limit - static_cast<double>(granted_);
  if (least > left) {
    throw BusyError(
        "a stream needs {}, but other streams leave {} of limits.stream_memory: close some, raise "
        "that limit, or add a daemon.",
        format_bytes(least), format_bytes(left));
  }
  uint32_t prefetch = wanted;
  while (prefetch > 1 && bytes_for(prefetch) > std::max(left / 2, least)) --prefetch;
  const auto bytes = static_cast<uint64_t>(bytes_for(prefetch));
  granted_ += bytes;
  lock.unlock();
  return {prefetch, {nullptr, [this, bytes](void*) {
                       const MutexLock releasing(mutex_);
                       granted_ -= bytes;
                     }}};
}

double MemoryBudget::granted() const {
  const MutexLock lock(mutex_);
  return static_cast<double>(granted_);
}

}  // namespace starfeed

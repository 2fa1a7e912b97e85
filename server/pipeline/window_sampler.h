// Sampled where in an image a window lies.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "kernels/base/mutex.h"
#include "server/augment/random.h"
#include "server/image/source_image.h"

namespace starfeed {

// Thread-safe. Along an axis where the image is smaller than the window, the possible windows are
// those that hold all of the image.
class WindowSampler {
 public:
  // The origin of a window, uniform over all.
  static Vec3 anywhere(const SourceImage& image, const Vec3& window, Random& random);

  // Exactly uniform over the windows that hold foreground, or over all if the mask is empty.
  // `image` must outlive the sampler.
  Vec3 on_foreground(const SourceImage& image, const Vec3& window, Random& random);

  // In proportion to the windows' pixels that are not ignored. If `needs_foreground`, among those
  // that hold some; where these are very few, it gives what `on_foreground` does.
  Vec3 by_labelled(const SourceImage& image, const Vec3& window, bool needs_foreground,
                   Random& random);

  // Uniform over the windows that hold all of the object within their margins. Along an axis where
  // it is too long for that, they hold its pixel. The image's edge wins over a margin.
  static Vec3 on_object(const SourceImage& image, const ObjectPlace& object, const Vec3& window,
                        const Vec3& margin, Random& random);

 private:
  struct WeightedBlocks {
    std::vector<int64_t> blocks;
    std::vector<uint64_t> totals;  // Each block's weight, summed up to it.

    void add(int64_t block, uint64_t weight);
    int64_t pick(Random& random) const;
  };

  enum class Blocks { kForeground, kLabelled };

  const WeightedBlocks& weighted_blocks(const SourceImage& image, const Vec3& window, Blocks kind);

  Mutex mutex_;
  std::map<std::tuple<const SourceImage*, Vec3, Blocks>, WeightedBlocks> weighted_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace starfeed

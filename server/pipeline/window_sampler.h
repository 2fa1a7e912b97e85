// Draws where in an image a window lies.
#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "server/data/source_image.h"
#include "server/pipeline/random.h"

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

  // Uniform over the windows that hold all of the object within their margins. Along an axis where
  // it is too long for that, they hold its pixel. The image's edge wins over a margin.
  static Vec3 on_object(const SourceImage& image, const ObjectPlace& object, const Vec3& window,
                        const Vec3& margin, Random& random);

 private:
  struct WeightedCells {
    std::vector<int64_t> cells;
    std::vector<uint64_t> totals;  // The windows that meet each cell's box, summed up to it.
  };

  const WeightedCells& weighted_cells(const SourceImage& image, const Vec3& window);

  std::mutex mutex_;
  std::map<std::pair<const SourceImage*, Vec3>, WeightedCells> weighted_;
};

}  // namespace starfeed

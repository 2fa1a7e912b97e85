#include "server/pipeline/window_sampler.h"

#include <algorithm>

namespace starfeed {
namespace {

Box all_origins(const SourceImage& image, const Vec3& window) {
  Box origins;
  for (int axis = 0; axis < 3; ++axis) {
    const int slack = image.mask.shape[axis] - window[axis];
    origins.lo[axis] = std::min(slack, 0);
    origins.hi[axis] = std::max(slack, 0) + 1;
  }
  return origins;
}

Box origins_meeting(Box box, const SourceImage& image, const Vec3& window) {
  for (int axis = 0; axis < 3; ++axis) box.lo[axis] -= window[axis] - 1;
  return box.intersect(all_origins(image, window));
}

Vec3 point_in(const Box& box, Random& random) {
  Vec3 point = box.lo;
  for (int axis = 0; axis < 3; ++axis) {
    point[axis] += static_cast<int>(random.below(box.shape()[axis]));
  }
  return point;
}

// Mostly the index can tell, without a look at the mask.
bool holds_foreground(const SourceImage& image, const Box& window) {
  return image.foreground.find(window, [](const Box&, bool whole) { return whole; }) >= 0 ||
         image.foreground.find(
             window, [&](const Box& part, bool) { return image.has_object_in(part); }) >= 0;
}

// At least as many as hold any one of its pixels.
uint64_t most_windows_on(const Box& block, const SourceImage& image, const Vec3& window) {
  const Vec3 meeting = origins_meeting(block, image, window).shape();
  return volume(Box{{}, meeting}.intersect({{}, window}).shape());
}

}  // namespace

void WindowSampler::WeightedBlocks::add(int64_t block, uint64_t weight) {
  if (weight == 0) return;
  blocks.push_back(block);
  totals.push_back(weight + (totals.empty() ? 0 : totals.back()));
}

int64_t WindowSampler::WeightedBlocks::pick(Random& random) const {
  return blocks[std::ranges::upper_bound(totals, random.below(totals.back())) - totals.begin()];
}

// It picks a pair of a labelled pixel and a window that holds it, so that all pairs are as likely.
Vec3 WindowSampler::by_labelled(const SourceImage& image, const Vec3& window, bool needs_foreground,
                                Random& random) {
  constexpr int kTries = 256;
  const WeightedBlocks& weighted = weighted_blocks(image, window, Blocks::kLabelled);
  needs_foreground = needs_foreground && image.mask.object_count() > 0;
  for (int i = 0; !weighted.blocks.empty() && (i < kTries || !needs_foreground); ++i) {
    const int64_t block = weighted.pick(random);
    const Box box = LabelledIndex::box_of(image.mask.shape, block);
    const Region part = image.labels_in(box);
    auto left = static_cast<int64_t>(random.below(image.labelled.counts[block]));
    Box origins;
    for_each_pixel(box, [&](const Vec3& at) {
      if (left < 0 || part.label_at(at) == kIgnoreLabel) return;
      if (left-- == 0) origins = origins_meeting(Box::at(at, {1, 1, 1}), image, window);
    });
    if (std::cmp_greater_equal(random.below(most_windows_on(box, image, window)),
                               volume(origins.shape())))
      continue;
    const Vec3 origin = point_in(origins, random);
    if (!needs_foreground || holds_foreground(image, Box::at(origin, window))) return origin;
  }
  return needs_foreground ? on_foreground(image, window, random) : anywhere(image, window, random);
}

Vec3 WindowSampler::anywhere(const SourceImage& image, const Vec3& window, Random& random) {
  return point_in(all_origins(image, window), random);
}

Vec3 WindowSampler::on_object(const SourceImage& image, const ObjectPlace& object,
                              const Vec3& window, const Vec3& margin, Random& random) {
  Box origins = all_origins(image, window);
  for (int axis = 0; axis < 3; ++axis) {
    const bool fits = object.box.shape()[axis] <= window[axis] - 2 * margin[axis];
    const int first =
        (fits ? object.box.hi[axis] : object.pixel[axis] + 1) - window[axis] + margin[axis];
    const int last = (fits ? object.box.lo[axis] : object.pixel[axis]) - margin[axis];
    const int least = origins.lo[axis];
    const int most = origins.hi[axis] - 1;
    origins.lo[axis] = std::clamp(first, least, most);
    origins.hi[axis] = std::clamp(last, least, most) + 1;
  }
  return point_in(origins, random);
}

Vec3 WindowSampler::on_foreground(const SourceImage& image, const Vec3& window, Random& random) {
  if (image.mask.object_count() == 0) return anywhere(image, window, random);

  // In most images nearly every window will do. Both methods are uniform, so their mix is too.
  constexpr int kBlindTries = 8;
  for (int i = 0; i < kBlindTries; ++i) {
    const Vec3 origin = anywhere(image, window, random);
    if (holds_foreground(image, Box::at(origin, window))) return origin;
  }

  // Sampling from a union of sets (Karp and Luby 1983): pick a block by the number of windows that
  // meet it, then one of those. A window counts only for the first block that it meets, so all are
  // equally likely. The tries depend on the window's size, not on how sparse the image is.
  const WeightedBlocks& weighted = weighted_blocks(image, window, Blocks::kForeground);
  for (;;) {
    const int64_t block = weighted.pick(random);
    const Vec3 origin =
        point_in(origins_meeting(image.foreground.box(block), image, window), random);
    const Box placed = Box::at(origin, window);
    if (image.foreground.find(placed, [](const Box&, bool) { return true; }) == block &&
        holds_foreground(image, placed)) {
      return origin;
    }
  }
}

const WindowSampler::WeightedBlocks& WindowSampler::weighted_blocks(const SourceImage& image,
                                                                    const Vec3& window,
                                                                    Blocks kind) {
  const MutexLock lock(mutex_);
  if (const auto known = weighted_.find({&image, window, kind}); known != weighted_.end()) {
    return known->second;
  }
  WeightedBlocks weighted;
  if (kind == Blocks::kForeground) {
    for (int64_t block = 0; block < image.foreground.block_count(); ++block) {
      const Box box = image.foreground.box(block);
      if (!box.empty()) weighted.add(block, volume(origins_meeting(box, image, window).shape()));
    }
  } else {
    for (int64_t block = 0; block < std::ssize(image.labelled.counts); ++block) {
      const Box box = LabelledIndex::box_of(image.mask.shape, block);
      weighted.add(block, image.labelled.counts[block] * most_windows_on(box, image, window));
    }
  }
  return weighted_[{&image, window, kind}] = std::move(weighted);
}

}  // namespace starfeed

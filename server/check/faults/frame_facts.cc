#include "server/check/faults/frame_facts.h"

#include "server/check/faults/unlabelled.h"

namespace starfeed {
namespace {

// A mask that has nothing to do with its image reaches about 0.25, and a right one 0.6 to 0.98.
constexpr double kLeastFit = 0.4;
constexpr double kGainOfAMove = 0.2;
// A shift by a sixth of an object costs a right mask a twentieth of its fit, or more.
constexpr double kGainOfAStep = 1.04;
constexpr size_t kLeastTiles = 256;

bool is_clearly_better(double fit, double than) {
  return fit > std::max(kLeastFit, than + kGainOfAMove);
}

}  // namespace

void measure_frame(FrameFacts& facts) {
  const Crop crop(*facts.frame);
  facts.areas = solid_areas(*facts.frame);
  if (facts.areas.empty()) return;
  const Buffer<Run> runs = runs_of(crop);
  facts.pieces = find_piece_faults(crop, runs, facts.area_at(0.5));
  Tiles tiles = Tiles::suiting(*facts.frame, crop.shape);
  if (tiles.count() < kLeastTiles || facts.frame->picture.is_blank) return;

  const TileMask mask = tiles.mask(runs);
  const MaskFit image(std::move(tiles), crop);
  const TileValues target = image.target_of(mask);
  const double fit = image.fit(target);
  if (!(fit > 0)) return;
  facts.fit = fit;
  facts.contrast = image.contrast(target);
  facts.skewness = image.skewness();
  const Placement shifted = image.nearest_shift(target);
  const Placement turned =
      is_clearly_better(1, shifted.fit) ? image.best_turn(target) : Placement();
  if (is_clearly_better(turned.fit, shifted.fit)) {
    facts.move = turned.move;
  } else if (shifted.fit > std::max(kLeastFit, kGainOfAStep * fit)) {
    facts.move = Move{.shift = image.shift_in_pixels(target, shifted.move.shift)};
  } else if (fit > kLeastFit * 3 / 4) {
    facts.unlabelled =
        find_unlabelled(image.tiles(), mask, image.prediction(target), facts.area_at(0.5));
  }
  if (!facts.unlabelled) return;
  for (int axis = 0; axis < 3; ++axis) {
    facts.unlabelled->lo[axis] += crop.box.lo[axis];
    facts.unlabelled->hi[axis] += crop.box.lo[axis];
  }
}

void search_for_fit(std::span<FrameFacts* const> suspects, ThreadPool& pool) {
  std::vector<Buffer<Run>> masks;
  for (const FrameFacts* each : suspects) masks.push_back(runs_of(Crop(*each->frame)));
  pool.parallel_for(std::ssize(suspects), 1, [&](int64_t i, int64_t /*end*/) {
    FrameFacts& suspect = *suspects[i];
    const Crop crop(*suspect.frame);
    const MaskFit image(Tiles::suiting(*suspect.frame, crop.shape), crop);
    const TileValues target = image.target_of(image.tiles().mask(masks[i]));
    const Placement shifted = image.best_shift(target);
    double best = 0;
    size_t best_pair = 0;
    for (size_t k = 0; k < suspects.size(); ++k) {
      const FrameFacts& other = *suspects[k];
      if (other.pair == suspect.pair || other.frame->mask.shape != suspect.frame->mask.shape)
        continue;
      const double fit = image.fit(image.target_of(image.tiles().mask(masks[k])));
      if (fit > best) std::tie(best, best_pair) = std::pair(fit, other.pair);
    }
    if (!is_clearly_better(std::max(best, shifted.fit), *suspect.fit)) return;
    suspect.unlabelled.reset();
    suspect.move.reset();
    if (best > shifted.fit) {
      suspect.pair_of_better_mask = best_pair;
    } else {
      suspect.move = Move{.shift = image.shift_in_pixels(target, shifted.move.shift)};
    }
  });
}

}  // namespace starfeed

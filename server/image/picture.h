// Finds the same picture twice, also if it was flipped, turned, or saved with other levels or as
// JPEG.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "server/common/disjoint_sets.h"
#include "server/image/pixels.h"

namespace starfeed {

// A frame's middle plane, as 16x16 small blocks.
struct Picture {
  static constexpr int kSide = 16;
  static constexpr int kBlocks = kSide * kSide;

  uint64_t hash = 0;  // Of all its pixels.
  Vec3 shape{};       // With the shorter side as Y.
  bool is_blank = false;
  bool is_lossy = false;
  std::array<int16_t, kBlocks> levels{};  // All 0 for a tiny frame.
  // Whether a block's middle is brighter or darker than its rim. That is mostly noise, which tells
  // two pictures of one scene apart.
  std::array<int8_t, kBlocks> grain{};
};

Picture picture_of(const std::string& file_name, const Pixels& pixels, const Mask& mask);

// Joins the pictures that are the same. Blank ones are like no other.
DisjointSets find_copies(std::span<const Picture* const> pictures);

}  // namespace starfeed

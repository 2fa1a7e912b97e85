// A label image with its ids replaced by small codes, so that no cost depends on the largest id.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/labels/components.h"
#include "server/formats/raw_array.h"
#include "server/image/axis_layout.h"

namespace starfeed {

struct Mask {
  Vec3 shape{};
  // [z][y][x]: 0 for background, 1 to object_count() for objects, and one more for "ignore".
  // make_source and mark_holes add the codes above that.
  std::variant<Buffer<uint8_t>, Buffer<uint16_t>, Buffer<uint32_t>> codes;
  std::vector<int64_t> ids;  // The file's id of each code; ids[0] is 0.
  std::vector<std::string> warnings{};

  int32_t object_count() const { return static_cast<int32_t>(ids.size()) - 1; }
  int32_t ignore_code() const { return object_count() + 1; }

  // The objects' runs, labelled by code. Ignored pixels and holes have none.
  Buffer<Run> runs() const;
  // Makes the codes' type wide enough for that one.
  void widen_for(int32_t code);

  // Gives the run's pixels that code, which the type must hold.
  void paint(const Run& run, int64_t code);
  // These two need a mask without marks. The first gives each pixel the code that `table` has for
  // its old one, which may be the old code for "ignore".
  void recode(std::vector<int64_t> new_ids, std::span<const uint32_t> table);
  // Ignores the background within the boxes.
  void ignore_background(std::span<const Box> boxes);
};

int64_t pixels_in(const Component& piece, std::span<const Run> runs);

// Is told the counts of objects and of changes of value in the first `share` of a mask, as they
// grow, and may throw.
using SizeCheck = std::function<void(size_t objects, size_t changes, double share)>;

// Throws DataError.
Mask encode_mask(const std::string& file, const RawValues& raw, const AxisLayout& reading,
                 std::optional<int64_t> ignore_label = std::nullopt, const SizeCheck& check = {});

}  // namespace starfeed

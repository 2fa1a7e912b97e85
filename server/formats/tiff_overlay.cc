// ImageJ keeps its own metadata in two private tags: the lengths of some blocks, and their bytes.
// The first block lists the kinds of the others, each with its count.
#include <cstring>
#include <utility>

#include "server/formats/readers.h"
#include "server/formats/tiff_file.h"
#include "server/storage/input_file.h"

namespace starfeed {

std::vector<std::string> read_overlay(const std::filesystem::path& file) {
  constexpr uint32_t kLengths = 50838;
  constexpr uint32_t kBlocks = 50839;
  if (const std::string start = first_bytes_of(file, 2); start != "II" && start != "MM") return {};
  TiffFile tiff(file);
  std::string_view lengths = tiff.private_tag(kLengths, TIFF_LONG);
  std::string_view blocks = tiff.private_tag(kBlocks, TIFF_BYTE);
  const bool is_big_endian = blocks.starts_with("IJIJ");
  if (!is_big_endian && !blocks.starts_with("JIJI")) return {};

  const auto take = [&](std::string_view& bytes, size_t count) {
    if (count > bytes.size()) refuse_damaged(file, "ImageJ's metadata is cut short");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  const auto take_number = [&](std::string_view& bytes, bool is_swapped) {
    uint32_t number = 0;
    std::memcpy(&number, take(bytes, sizeof number).data(), sizeof number);
    return is_swapped ? __builtin_bswap32(number) : number;
  };
  const auto take_block = [&] { return take(blocks, take_number(lengths, false)); };
  std::string_view kinds = take_block();
  take(kinds, 4);
  std::vector<std::string> rois;
  while (!kinds.empty()) {
    const bool is_overlay = take(kinds, 4) == (is_big_endian ? "over" : "revo");
    for (uint32_t left = take_number(kinds, is_big_endian); left > 0; --left) {
      if (const std::string_view block = take_block(); is_overlay) rois.emplace_back(block);
    }
  }
  return rois;
}

}  // namespace starfeed

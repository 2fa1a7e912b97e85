#include "server/init/propose_mask_channels.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "server/formats/label_likeness.h"
#include "server/formats/readers.h"

namespace starfeed {
namespace {

// Of the pixels, by channel.
struct ChannelCounts {
  explicit ChannelCounts(size_t count) : highest(count) {}

  int64_t all = 0;
  int64_t objects = 0;  // In any channel that counts.
  int64_t shared = 0;   // In several.
  std::vector<double> highest;
};

ChannelCounts count_pixels(const RawArray& mask, std::optional<size_t> skipped) {
  const size_t count = mask.axes.back().size;
  ChannelCounts counts(count);
  std::visit(
      [&](const auto& values) {
        for (size_t i = 0; i < values.size(); i += count, ++counts.all) {
          int filled = 0;
          for (size_t c = 0; c < count; ++c) {
            counts.highest[c] = std::max(counts.highest[c], static_cast<double>(values[i + c]));
            filled += c != skipped && values[i + c] > 0 ? 1 : 0;
          }
          counts.objects += filled > 0 ? 1 : 0;
          counts.shared += filled > 1 ? 1 : 0;
        }
      },
      mask.values);
  return counts;
}

// A few values after Y and X, which are neither colours nor the planes of a thin volume.
bool has_channels(const RawArray& mask, const RawArray& image) {
  constexpr int kMostChannels = 16;
  if (mask.axes.size() < 3) return false;
  const Axis last = mask.axes.back();
  const bool may_be_colours = last.size > 2 && last.size <= kMostColours && mask.value_bytes() <= 2;
  return last.name == Axis::kUnnamed && last.size > 1 && last.size <= kMostChannels &&
         !may_be_colours &&
         2 * last.size < std::min(mask.axes.rbegin()[1].size, mask.axes.rbegin()[2].size) &&
         (last.size <= kMostColours || image.axes.back().size != last.size);
}

}  // namespace

std::optional<Setting> propose_mask_channels(const FilePair& pair) {
  if (pair.format || pair.mask_is_object_folder || !pair.options.mask_axes.empty() ||
      !pair.options.mask_channels.empty())
    return std::nullopt;
  ReadRequest request{.role = ReadRequest::Role::kMask, .with_values = false, .first_planes = 32};
  if (!has_channels(read_array(pair.mask, request), read_array(pair.image, {.with_values = false})))
    return std::nullopt;
  request.with_values = true;
  const RawArray mask = read_array(pair.mask, request);
  const size_t count = mask.axes.back().size;
  ChannelCounts counts = count_pixels(mask, std::nullopt);
  // A channel of 0 and 1 that fills just what the others leave is the background.
  std::optional<size_t> background;
  for (const size_t end : {count - 1, size_t{0}}) {
    if (background || counts.highest[end] != 1 || 100 * counts.objects < 99 * counts.all) continue;
    if (const ChannelCounts others = count_pixels(mask, end); others.objects < counts.objects)
      std::tie(background, counts) = std::pair(end, others);
  }
  std::vector<std::string> held(count, "unused");
  std::string comment = "each channel has the objects of one class";
  if (20 * counts.shared < counts.objects) {
    for (size_t c = 0, number = 0; c < count; ++c) {
      if (c != background) held[c] = std::to_string(++number);
    }
  } else if (count == 2 && 1000 * counts.shared >= 999 * counts.objects &&
             counts.highest[1] < counts.highest[0]) {
    held = {"objects", "classes"};
    comment = "the ids, and the class of each pixel";
  } else {
    held[background == 0 ? 1 : 0] = "objects";
    comment = "the channels overlap, as cells and nuclei do: move `objects` to the one to learn";
    spdlog::warn("the channels of {} overlap, so only the first is used: see data.mask_channels",
                 printable(pair.mask.string()));
  }
  return Setting{"mask_channels", fmt::format("[{}]", fmt::join(held, ", ")), comment};
}

}  // namespace starfeed

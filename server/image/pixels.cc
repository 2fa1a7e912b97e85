#include "server/image/pixels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "server/common/errors.h"

namespace starfeed {
namespace {

template <class Raw>
auto arrange(Buffer<Raw>& raw, const AxisLayout& reading) {
  using Stored = std::conditional_t<sizeof(Raw) <= 2, Raw, float>;
  if constexpr (std::is_same_v<Stored, Raw>) {
    if (reading.in_order() && raw.size() == reading.value_count()) return std::move(raw);
  }
  Buffer<Stored> stored(reading.value_count());
  Stored* next = stored.data();
  reading.for_each_index([&](int64_t i) { *next++ = static_cast<Stored>(raw[i]); });
  return stored;
}

// The order statistics of every `stride`-th value, from histograms of 16 bits at a time. Unlike a
// sort, that needs no copy of the image.
template <class T>
class Ranking {
 public:
  Ranking(std::span<const T> values, size_t stride)
      : values_(values), stride_(stride), count_((values.size() + stride - 1) / stride) {
    high_.resize(sizeof(T) == 1 ? 1 << 8 : 1 << 16);
    for (size_t i = 0; i < values.size(); i += stride) ++high_[key(values[i]) >> kLowBits];
  }

  // As numpy.percentile with linear interpolation.
  double percentile(double percent) const {
    const double position = percent / 100 * static_cast<double>(count_ - 1);
    const auto below = static_cast<size_t>(position);
    const double fraction = position - static_cast<double>(below);
    const double low = at(below);
    return fraction == 0 ? low : low + (at(below + 1) - low) * fraction;
  }

 private:
  static constexpr bool kFloat = std::is_floating_point_v<T>;
  static constexpr int kLowBits = kFloat ? 16 : 0;
  static constexpr uint32_t kSign = 1U << 31;

  // Unsigned, and in the same order as the values.
  static uint32_t key(T value) {
    if constexpr (kFloat) {
      const auto bits = std::bit_cast<uint32_t>(value);
      return (bits & kSign) != 0 ? ~bits : bits | kSign;
    } else {
      return static_cast<uint32_t>(value - std::numeric_limits<T>::min());
    }
  }

  // Leaves in `rank` the rank within the bin.
  static uint32_t find_bin(const std::vector<size_t>& histogram, size_t& rank) {
    uint32_t bin = 0;
    while (rank >= histogram[bin]) rank -= histogram[bin++];
    return bin;
  }

  double at(size_t rank) const {
    const uint32_t high = find_bin(high_, rank);
    if constexpr (kFloat) {
      std::vector<size_t> low(1 << kLowBits);
      for (size_t i = 0; i < values_.size(); i += stride_) {
        if (key(values_[i]) >> kLowBits == high) ++low[key(values_[i]) & 0xFFFFU];
      }
      const uint32_t found = high << kLowBits | find_bin(low, rank);
      return std::bit_cast<float>((found & kSign) != 0 ? found & ~kSign : ~found);
    } else {
      return static_cast<double>(high) + std::numeric_limits<T>::min();
    }
  }

  std::span<const T> values_;
  size_t stride_;
  size_t count_;
  std::vector<size_t> high_;
};

template <class T>
Normalization measure(const std::string& what, const Ranking<T>& ranking,
                      const NormalizeConfig& config, std::vector<std::string>& warnings) {
  if (config.divide_by) return {0, static_cast<float>(*config.divide_by)};
  auto low = static_cast<float>(ranking.percentile(config.pmin));
  auto high = static_cast<float>(ranking.percentile(config.pmax));
  if (low == high) {
    low = static_cast<float>(ranking.percentile(0));
    high = static_cast<float>(ranking.percentile(100));
    warnings.push_back(what + " is " +
                       (low == high
                            ? "constant, and becomes 0"
                            : "nearly constant: normalising by its full range, not percentiles"));
  }
  return {low, low == high ? 1 : high - low};
}

void replace_non_finite(const std::string& file, Buffer<float>& values, std::optional<double> nan) {
  for (float& value : values) {
    if (std::isfinite(value)) continue;
    if (!nan) {
      throw DataError(
          "{} has NaN or infinite pixels: set data.nan to the value that they shall take, e.g. 0.",
          file);
    }
    value = static_cast<float>(*nan);
  }
}

// A divisor that is an integer type's largest value tells what the values should be. `bright` is
// what all but a few hot pixels stay below.
void check_scale(const std::string& file, double divisor, double bright, Pixels& pixels,
                 bool is_float) {
  const double peak = pixels.largest * divisor;
  const bool is_unit = is_float && peak > 0 && peak < 1.001;
  if ((divisor != 255 && divisor != 65535) || !(is_unit || pixels.largest > 4)) return;
  const std::string text = fmt::format(
      "{} reaches {:g}, which does not suit divide_by: {:g}: give data.normalize the value that "
      "is white, or save all images on one scale",
      file, peak, divisor);
  if (is_unit || bright > 4 * divisor) throw DataError("{}.", text);
  pixels.warnings.push_back(text);
}

template <class T>
void normalise(const std::string& file, std::span<const T> values, int channels,
               const NormalizeConfig& config, Pixels& pixels) {
  const auto refuse = [&] {
    throw DataError("{} has values too far apart to normalise: rescale or clip it.", file);
  };
  const int groups = config.joint ? 1 : channels;
  double bright = 0;
  for (int group = 0; group < groups; ++group) {
    const Ranking<T> ranking(values.subspan(group), groups);
    const Normalization found =
        measure(groups == 1 ? file : fmt::format("channel {} of {}", group, file), ranking, config,
                pixels.warnings);
    pixels.normalization.insert(pixels.normalization.end(), channels / groups, found);
    for (const double end : {0, 100}) {
      const float value =
          (static_cast<float>(ranking.percentile(end)) - found.offset) / found.range;
      if (!std::isfinite(value)) refuse();
      pixels.largest = std::max<double>(pixels.largest, std::abs(value));
    }
    // Interpolation takes differences.
    if (!std::isfinite(static_cast<float>(ranking.percentile(100) - ranking.percentile(0))))
      refuse();
    if (config.divide_by) bright = std::max(bright, ranking.percentile(99.9));
  }
  if (config.divide_by)
    check_scale(file, *config.divide_by, bright, pixels, std::is_floating_point_v<T>);
}

template <class T>
Buffer<float> grey_of(const Buffer<T>& colours) {
  Buffer<float> grey(colours.size() / 3);
  for (size_t i = 0; i < grey.size(); ++i)
    grey[i] =
        static_cast<float>((1.0 * colours[3 * i] + colours[3 * i + 1] + colours[3 * i + 2]) / 3);
  return grey;
}

}  // namespace

Pixels prepare_pixels(const std::string& file, RawValues& raw, const AxisLayout& reading,
                      const NormalizeConfig& config, std::optional<double> nan) {
  Pixels pixels;
  std::visit([&](auto& values) { pixels.values = arrange(values, reading); }, raw);
  if (auto* floats = std::get_if<Buffer<float>>(&pixels.values))
    replace_non_finite(file, *floats, nan);
  if (reading.is_averaged)
    pixels.values = std::visit([](const auto& values) { return grey_of(values); }, pixels.values);
  const int channels = reading.is_averaged ? 1 : reading.channels;
  std::visit(
      [&](const auto& values) {
        normalise(file, std::span(values.data(), values.size()), channels, config, pixels);
      },
      pixels.values);
  return pixels;
}

void use_normalization(const std::vector<Normalization>& scales, Pixels& pixels) {
  const double peak = std::exchange(pixels.largest, 0);
  for (const Normalization& scale : scales)
    pixels.largest = std::max(pixels.largest, (peak + std::abs(scale.offset)) / scale.range);
  pixels.normalization = scales;
}

void normalise_by_labelled(const std::string& file,
                           std::span<const std::pair<Pixels*, const Mask*>> parts,
                           const NormalizeConfig& config) {
  if (parts.empty()) return;
  const size_t channels = parts[0].first->normalization.size();
  Pixels all;
  std::visit(
      [&]<class T>(const Buffer<T>& /*first*/) {
        Buffer<T> labelled;
        for (const auto& part : parts) {
          const Buffer<T>& values = std::get<Buffer<T>>(part.first->values);
          if (part.first->normalization.size() != channels)
            throw DataError("{} is transparent in places: set data.channels: [0, 1, 2].", file);
          const auto ignored = static_cast<uint32_t>(part.second->ignore_code());
          for (size_t i = 0; i < values.size() / channels; ++i) {
            if (std::visit([&](const auto& codes) { return codes[i] != ignored; },
                           part.second->codes))
              labelled.insert(labelled.end(), &values[i * channels],
                              &values[i * channels] + channels);
          }
        }
        normalise<T>(file, labelled, static_cast<int>(channels), config, all);
      },
      parts[0].first->values);
  for (const auto& part : parts) {
    use_normalization(all.normalization, *part.first);
    part.first->warnings = std::exchange(all.warnings, {});
  }
}

}  // namespace starfeed

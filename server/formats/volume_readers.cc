// NIfTI and MRC: a fixed header, and then the values with X fastest.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "server/formats/gzip_file.h"
#include "server/formats/readers.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

struct VolumeHeader {
  VolumeHeader(GzipFile& in, size_t size) : bytes(size) { in.read_at(0, bytes); }

  template <class T>
  T at(size_t offset, size_t index = 0) const {
    std::array<uint8_t, sizeof(T)> value{};
    std::memcpy(value.data(), &bytes[offset + index * sizeof(T)], sizeof(T));
    if (big_endian) std::reverse(value.begin(), value.end());
    return std::bit_cast<T>(value);
  }

  NumberType type(const fs::path& file, int code, const std::map<int, const char*>& known) const {
    const auto found = known.find(code);
    if (found == known.end()) return {file, fmt::format("with the code {}", code)};
    return {file, fmt::format("{}{}", big_endian ? '>' : '<', found->second)};
  }

  std::vector<uint8_t> bytes;
  bool big_endian = false;
};

void read_values(const fs::path& file, GzipFile& in, double offset, const NumberType& type,
                 const ReadRequest& request, RawArray& array) {
  if (!(offset >= 348 && offset < 0x1p31)) refuse_damaged(file, "its header is impossible");
  if (allocate_values(file, request, array, in.most_ratio())) {
    in.read_at(static_cast<int64_t>(offset), array.bytes());
    char rest = 0;
    in.read_some(&rest, 1);  // Only at the end does zlib compare the checksum.
  }
  type.finish(array);
}

void apply_scale(double slope, double intercept, RawArray& array) {
  if (!std::isfinite(slope + intercept) || slope == 0 || (slope == 1 && intercept == 0)) return;
  Buffer<float> scaled;
  std::visit(
      [&](const auto& values) {
        scaled.resize(values.size());
        std::transform(values.begin(), values.end(), scaled.begin(), [&](auto value) {
          return static_cast<float>(static_cast<double>(value) * slope + intercept);
        });
      },
      array.values);
  array.values = std::move(scaled);
}

// By the sform, or else by the qform. `wide` is for version 2.
std::optional<Affine> affine_of(const VolumeHeader& header, bool wide) {
  const auto code = [&](size_t index) -> int {
    return wide ? header.at<int32_t>(344, index) : header.at<int16_t>(252, index);
  };
  // The quaternion's b, c and d, the qform's offset, and the sform's three rows.
  const auto real = [&](size_t index) -> double {
    return wide ? header.at<double>(352, index) : header.at<float>(256, index);
  };
  const auto spacing = [&](size_t index) -> double {
    return wide ? header.at<double>(104, index) : header.at<float>(76, index);
  };
  if (code(0) <= 0 && code(1) <= 0) return std::nullopt;
  Affine affine{};
  if (code(1) > 0) {
    for (size_t i = 0; i < 12; ++i) affine[i % 4][i / 4] = real(6 + i);
    return affine;
  }
  const auto [b, c, d] = std::array{real(0), real(1), real(2)};
  const double a = std::sqrt(std::max(1 - b * b - c * c - d * d, 0.0));
  affine = {{{1 - 2 * (c * c + d * d), 2 * (b * c + a * d), 2 * (b * d - a * c)},
             {2 * (b * c - a * d), 1 - 2 * (b * b + d * d), 2 * (c * d + a * b)},
             {2 * (b * d + a * c), 2 * (c * d - a * b), 1 - 2 * (b * b + c * c)},
             {real(3), real(4), real(5)}}};
  for (size_t axis = 0; axis < 3; ++axis) {
    for (double& part : affine[axis])
      part *= spacing(axis + 1) * (axis == 2 && spacing(0) < 0 ? -1 : 1);
  }
  return affine;
}

}  // namespace

RawArray read_nifti(const fs::path& file, const ReadRequest& request) {
  constexpr int kSizes[] = {348, 540};  // Of the two versions' headers, which start with it.
  constexpr int kRgb = 128;
  static const std::map<int, const char*> kTypes{
      {2, "u1"},   {4, "i2"},   {8, "i4"},   {16, "f4"},   {64, "f8"},  {kRgb, "u1"},
      {256, "i1"}, {512, "u2"}, {768, "u4"}, {1024, "i8"}, {1280, "u8"}};
  GzipFile in(file);
  VolumeHeader header(in, kSizes[0]);
  const auto is_known = [&] { return std::ranges::count(kSizes, header.at<int32_t>(0)) > 0; };
  header.big_endian = !is_known();
  const bool wide = header.at<int32_t>(0) == kSizes[1];
  if (!is_known() || std::memcmp(&header.bytes[wide ? 4 : 344], "n+", 2) != 0)
    refuse_damaged(file, "its header is not that of a NIfTI file with its values");
  const auto size = [&](int axis) {
    return static_cast<int>(std::clamp<int64_t>(
        wide ? header.at<int64_t>(16, axis) : header.at<int16_t>(40, axis), 0, 1 << 30));
  };
  const auto real = [&](size_t narrow_at, size_t wide_at, size_t index) {
    return wide ? header.at<double>(wide_at, index) : header.at<float>(narrow_at, index);
  };
  const int code = header.at<int16_t>(wide ? 12 : 70);
  const NumberType type = header.type(file, code, kTypes);
  if (size(0) > 7) refuse_damaged(file, "it has over seven axes");
  RawArray array{{}, type.values()};
  for (int axis = size(0); axis > 0; --axis)
    array.axes.push_back({"XYZTC??"[axis - 1], size(axis)});
  if (code == kRgb) array.axes.push_back({Axis::kSamples, 3});
  if (wide) {
    header.bytes.resize(kSizes[1]);
    in.read_at(0, header.bytes);
  }
  array.affine = affine_of(header, wide);
  constexpr double kMicrometres[] = {0, 1e6, 1e3, 1, 0, 0, 0, 0};
  const double unit = kMicrometres[(wide ? header.at<uint32_t>(500) : header.bytes[123]) % 8];
  for (int axis = 0; axis < 3; ++axis) array.voxel_size[axis] = real(76, 104, 3 - axis) * unit;
  read_values(file, in, wide ? static_cast<double>(header.at<int64_t>(168)) : header.at<float>(108),
              type, request, array);
  if (code != kRgb) apply_scale(real(112, 176, 0), real(112, 176, 1), array);
  return array;
}

RawArray read_mrc(const fs::path& file, const ReadRequest& request) {
  constexpr int kHeaderBytes = 1024;
  constexpr int32_t kImod = 1146047817;
  GzipFile in(file);
  VolumeHeader header(in, kHeaderBytes);
  const auto word = [&](int number) { return header.at<int32_t>(0, number); };
  // Old files have no mark of their byte order, but the first axis's number shows it.
  header.big_endian = header.bytes[212] == 0x11 || word(16) > 0xFFFF;
  const bool has_unsigned_bytes = word(38) == kImod && word(39) % 2 == 0;
  const NumberType type = header.type(
      file, word(3),
      {{0, has_unsigned_bytes ? "u1" : "i1"}, {1, "i2"}, {2, "f4"}, {6, "u2"}, {12, "f2"}});
  RawArray array{{{Axis::kUnnamed, word(2)}, {'Y', word(1)}, {'X', word(0)}}, type.values()};
  for (int axis = 0; axis < 3; ++axis) {
    // The cell's length in ångströms and its samples, along the axis that is stored here.
    const int stored = word(18 - axis);
    const int cell_axis = stored >= 1 && stored <= 3 ? stored - 1 : 2 - axis;
    if (word(7 + cell_axis) > 0)
      array.voxel_size[axis] = 1e-4 * header.at<float>(40, cell_axis) / word(7 + cell_axis);
  }
  read_values(file, in, 1.0 * kHeaderBytes + word(23), type, request, array);
  return array;
}

}  // namespace starfeed

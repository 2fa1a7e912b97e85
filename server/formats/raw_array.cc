#include "server/formats/raw_array.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/half.h"
#include "server/common/errors.h"
#include "server/storage/input_file.h"

namespace starfeed {
namespace {

template <class Unsigned>
RawValues integers(char kind) {
  return kind == 'i' ? RawValues(Buffer<std::make_signed_t<Unsigned>>()) : Buffer<Unsigned>();
}

}  // namespace

char Axis::named(std::string_view word) {
  const std::string name = lower_case(word);
  if (name == "time") return 'T';
  if (name == "channel") return 'C';
  const size_t known = name.size() == 1 ? std::string_view("tzyxc").find(name) : std::string::npos;
  return known == std::string::npos ? kUnnamed : "TZYXC"[known];
}

double micrometres_in(std::string_view unit) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"um", 1},       {"\u00b5m", 1},      {"\u03bcm", 1}, {"\xb5m", 1},
      {"\\u00b5m", 1}, {"micron", 1},       {"microns", 1}, {"micrometer", 1},
      {"nm", 1e-3},    {"nanometer", 1e-3}, {"mm", 1e3},    {"millimeter", 1e3}};
  for (const auto& [name, size] : kUnits) {
    if (name == lower_case(unit)) return size;
  }
  return 0;
}

double count_values(std::span<const Axis> axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

size_t RawArray::value_bytes() const {
  return std::visit([](const auto& all) { return sizeof all[0]; }, values);
}

std::span<uint8_t> RawArray::bytes() {
  return std::visit(
      [](auto& all) {
        return std::span(reinterpret_cast<uint8_t*>(all.data()), all.size() * sizeof all[0]);
      },
      values);
}

void refuse_damaged(const std::filesystem::path& file, std::string_view detail) {
  throw DataError("{} is damaged or cut short ({}): copy or export it again.", file.string(),
                  detail);
}

bool allocate_values(const std::filesystem::path& file, const ReadRequest& request, RawArray& array,
                     std::optional<double> most_ratio) {
  constexpr size_t kMaxAxes = 16;
  const auto impossible = [](const Axis& axis) { return axis.size < 1 || axis.size > 1 << 28; };
  if (array.axes.size() > kMaxAxes || std::ranges::any_of(array.axes, impossible))
    refuse_damaged(file, "an axis is empty, or has an impossible size");
  if (array.axes.size() < 2) {
    throw DataError("{} has fewer than two axes, so it is no image: remove it.", file.string());
  }
  const double bytes = array.value_count() * static_cast<double>(array.value_bytes());
  if (most_ratio && bytes > *most_ratio * static_cast<double>(InputFile(file).size())) {
    refuse_damaged(file,
                   fmt::format("it claims {}, which it is too small to hold", format_bytes(bytes)));
  }
  if (!request.with_values) return false;
  if (bytes > request.most_bytes) {
    throw DataError(
        "{} claims {}, but there is room for {}: check the file, or split it into parts.",
        file.string(), format_bytes(bytes), format_bytes(request.most_bytes));
  }
  try {
    std::visit([&](auto& values) { values.resize(static_cast<size_t>(array.value_count())); },
               array.values);
  } catch (const std::bad_alloc&) {
    throw DataError(
        "{} claims {}, which the system does not grant: check the file, or lower memory_limit, so "
        "that it is cached on disk.",
        file.string(), format_bytes(bytes));
  }
  return true;
}

NumberType::NumberType(const std::filesystem::path& file, std::string_view code) {
  constexpr std::string_view kKnown[] = {"b1", "u1", "u2", "u4", "u8", "i1",
                                         "i2", "i4", "i8", "f2", "f4", "f8"};
  if (code.size() != 3 || std::string_view("<>|=").find(code[0]) == std::string_view::npos ||
      std::ranges::count(kKnown, code.substr(1)) == 0) {
    throw DataError("{} holds values of the type {}: save it again as plain integers or floats.",
                    file.string(), code.substr(0, 40));
  }
  kind = code[1];
  bytes = code[2] - '0';
  big_endian = code[0] == '>';
}

RawValues NumberType::values() const {
  if (bytes == 1) return integers<uint8_t>(kind);
  if (bytes == 2) return integers<uint16_t>(kind);
  if (bytes == 4) return kind == 'f' ? Buffer<float>() : integers<uint32_t>(kind);
  return kind == 'f' ? Buffer<double>() : integers<uint64_t>(kind);
}

void NumberType::finish(RawArray& array) const {
  const std::span<uint8_t> all = array.bytes();
  for (size_t i = 0; big_endian && i < all.size(); i += bytes)
    std::reverse(&all[i], &all[i] + bytes);
  if (kind != 'f' || bytes != 2) return;
  const auto& halves = std::get<Buffer<Half>>(array.values);
  Buffer<float> floats(halves.size());
  std::transform(halves.begin(), halves.end(), floats.begin(), from_half);
  array.values = std::move(floats);
}

Index strides_of(const Index& shape, const Index& order) {
  Index strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    const size_t axis = order.empty() ? i : order[i];
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Index shape_of(const RawArray& array) {
  Index shape;
  for (const Axis& axis : array.axes) shape.push_back(axis.size);
  return shape;
}

Index narrow_to(const Window& window, RawArray& array) {
  Index corner(array.axes.size());
  for (const auto& [axis, begin, size] : window) {
    if (axis >= array.axes.size() || begin + size > array.axes[axis].size)
      throw DataError("an image changed while it was loaded: start again.");
    array.axes[axis].size = size;
    corner[axis] = begin;
  }
  return corner;
}

Strided part_of(RawArray& array, const Index& corner) {
  Strided part{array.bytes().data(), strides_of(shape_of(array))};
  for (size_t i = 0; i < corner.size(); ++i)
    part.first += corner[i] * part.strides[i] * array.value_bytes();
  return part;
}

bool advance(Index& index, const Index& limits) {
  for (size_t i = index.size(); i-- > 0;) {
    if (++index[i] < limits[i]) return true;
    index[i] = 0;
  }
  return false;
}

void copy_block(const Strided& from, const Strided& to, const Index& shape, size_t value_bytes) {
  const bool by_rows = from.strides.back() == 1 && to.strides.back() == 1;
  Index index(shape.size() - 1, 0);
  do {
    const uint8_t* source = from.first;
    uint8_t* target = to.first;
    for (size_t i = 0; i < index.size(); ++i) {
      source += index[i] * from.strides[i] * value_bytes;
      target += index[i] * to.strides[i] * value_bytes;
    }
    for (int64_t x = 0; x < (by_rows ? 1 : shape.back()); ++x) {
      std::memcpy(target + x * to.strides.back() * value_bytes,
                  source + x * from.strides.back() * value_bytes,
                  (by_rows ? shape.back() : 1) * value_bytes);
    }
  } while (advance(index, shape));
}

}  // namespace starfeed

#include "server/image/mask.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "server/common/errors.h"
#include "server/common/load_threads.h"

namespace starfeed {
namespace {

constexpr size_t kMaxObjects = 1 << 29;

template <class Raw>
bool is_ignored(Raw value, std::optional<int64_t> ignore_label) {
  if constexpr (std::is_floating_point_v<Raw>) {
    return value < 0 || (ignore_label && value == static_cast<Raw>(*ignore_label));
  } else {
    return std::cmp_less(+value, 0) || (ignore_label && std::cmp_equal(+value, *ignore_label));
  }
}

// The bits of a whole value.
template <class Raw>
uint64_t id_of(const std::string& file, Raw value) {
  if constexpr (std::is_floating_point_v<Raw>) {
    if (!(value == std::floor(value) && std::abs(value) < Raw{0x1p63})) {
      throw DataError(
          "{} has the value {}, but a mask holds whole ids: export it as a label image, "
          "and resize it by nearest neighbour only.",
          file, value);
    }
  }
  return static_cast<uint64_t>(static_cast<int64_t>(value));
}

using Codes = std::unordered_map<uint64_t, uint32_t>;

template <class Code, class Raw>
Buffer<Code> translate(const std::string& file, const Buffer<Raw>& raw, const AxisLayout& reading,
                       const Codes& codes, std::optional<int64_t> ignore_label) {
  Buffer<Code> result(reading.value_count());
  const int64_t plane = int64_t{reading.shape[kY]} * reading.shape[kX];
  const auto translate_planes = [&](int64_t begin, int64_t end) {
    AxisLayout part = reading;
    part.shape[kZ] = static_cast<int>(end - begin);
    part.first += begin * reading.strides[kZ];
    Code* next = &result[begin * plane];
    Raw last = 0;
    auto code = static_cast<Code>(ignore_label == 0 ? codes.size() : 0);
    part.for_each_index([&](int64_t i) {
      if (raw[i] != last) {
        last = raw[i];
        code = static_cast<Code>(is_ignored(last, ignore_label) ? codes.size()
                                                                : codes.at(id_of(file, last)));
      }
      *next++ = code;
    });
  };
  // Tasks lie far apart, so that no two wait for one page of a spilled buffer.
  LoadThreads::share(reading.shape[kZ], ceil_div(16 * LoadThreads::kValuesPerTask, plane),
                     translate_planes);
  return result;
}

// batch.labels is int64, where ids from 2^63 on would read as "ignore".
void replace_huge_ids(const std::string& file, const Codes& codes, Mask& mask) {
  uint64_t unused = 0;
  for (int64_t& id : mask.ids) {
    if (id >= 0) continue;
    do {
      ++unused;
    } while (codes.contains(unused));
    id = static_cast<int64_t>(unused);
  }
  if (unused > 0) {
    mask.warnings.push_back(
        file + " has ids beyond int64: batch.labels shows unused small ids in their place");
  }
}

template <class Raw>
Mask encode(const std::string& file, const Buffer<Raw>& raw, const AxisLayout& reading,
            std::optional<int64_t> ignore_label, const SizeCheck& check) {
  constexpr size_t kObjectsPerCheck = 1 << 14;
  size_t seen = 0;
  size_t changes = 0;
  Mask mask{reading.shape, {}, {0}};
  Codes codes{{0, 0}};
  bool any_ignored = ignore_label == 0;
  Raw last = 0;
  reading.for_each_index([&](int64_t i) {
    ++seen;
    if (raw[i] == last) return;
    last = raw[i];
    ++changes;
    const uint64_t id = id_of(file, last);
    if (is_ignored(last, ignore_label)) {
      any_ignored = true;
    } else if (codes.try_emplace(id, codes.size()).second) {
      mask.ids.push_back(static_cast<int64_t>(id));
      if (check && mask.object_count() % kObjectsPerCheck == 0)
        check(mask.object_count(), changes,
              static_cast<double>(seen) / static_cast<double>(reading.value_count()));
    }
  });
  if (check) check(mask.object_count(), changes, 1);
  if (codes.size() > kMaxObjects) {
    throw DataError("{} has over {} ids: check that it is a mask.", file, kMaxObjects);
  }
  replace_huge_ids(file, codes, mask);

  const size_t code_count = codes.size() + (any_ignored ? 1 : 0);
  if (code_count <= 1 << 8) {
    mask.codes = translate<uint8_t>(file, raw, reading, codes, ignore_label);
  } else if (code_count <= 1 << 16) {
    mask.codes = translate<uint16_t>(file, raw, reading, codes, ignore_label);
  } else {
    mask.codes = translate<uint32_t>(file, raw, reading, codes, ignore_label);
  }
  return mask;
}

}  // namespace

void Mask::widen_for(int32_t code) {
  const auto widen = [&](auto wide) {
    wide.resize(volume(shape));
    std::visit([&](const auto& narrow) { std::ranges::copy(narrow, wide.begin()); }, codes);
    codes = std::move(wide);
  };
  if (code > UINT16_MAX && codes.index() < 2) {
    widen(Buffer<uint32_t>());
  } else if (code > UINT8_MAX && codes.index() < 1) {
    widen(Buffer<uint16_t>());
  }
}

Buffer<Run> Mask::runs() const {
  constexpr int64_t kTasksAtOnce = 8;  // Their runs are held twice.
  const int64_t rows = int64_t{shape[kZ]} * shape[kY];
  const int64_t grain = ceil_div<int64_t>(LoadThreads::kValuesPerTask / 4, shape[kX]);
  Buffer<Run> result;
  std::vector<Buffer<Run>> parts(std::min(kTasksAtOnce, ceil_div(rows, grain)));
  for (int64_t first = 0; first < rows; first += kTasksAtOnce * grain) {
    const int64_t count = std::min(kTasksAtOnce * grain, rows - first);
    LoadThreads::share(count, grain, [&](int64_t begin, int64_t end) {
      Buffer<Run>& found = parts[begin / grain];
      std::vector<int32_t> row(shape[kX]);
      for (int64_t i = first + begin; i < first + end; ++i) {
        std::visit(
            [&](const auto& all) { std::copy_n(&all[i * shape[kX]], row.size(), row.begin()); },
            codes);
        append_runs(row, static_cast<int>(i / shape[kY]), static_cast<int>(i % shape[kY]), found);
      }
      for (Run& run : found) run.label -= run.label > ignore_code() ? ignore_code() : 0;  // If cut.
      std::erase_if(found, [&](const Run& run) { return run.label > object_count(); });
    });
    for (Buffer<Run>& part : parts) {
      result.insert(result.end(), part.begin(), part.end());
      part.clear();
    }
  }
  return result;
}

void Mask::paint(const Run& run, int64_t code) {
  const int64_t first = flat_index(shape, run.z, run.y, run.begin);
  std::visit([&](auto& all) { std::fill_n(&all[first], run.end - run.begin, code); }, codes);
}

void Mask::recode(std::vector<int64_t> new_ids, std::span<const uint32_t> table) {
  ids = std::move(new_ids);
  widen_for(ignore_code());
  std::visit(
      [&]<class Code>(Buffer<Code>& all) {
        for (Code& code : all) code = static_cast<Code>(table[code]);
      },
      codes);
}

void Mask::ignore_background(std::span<const Box> boxes) {
  if (boxes.empty()) return;
  widen_for(ignore_code());
  std::visit(
      [&]<class Code>(Buffer<Code>& all) {
        for (const Box& box : boxes) {
          for_each_pixel(box.intersect({{}, shape}), [&](const Vec3& at) {
            Code& code = all[flat_index(shape, at[kZ], at[kY], at[kX])];
            if (code == 0) code = static_cast<Code>(ignore_code());
          });
        }
      },
      codes);
}

int64_t pixels_in(const Component& piece, std::span<const Run> runs) {
  int64_t pixels = 0;
  for (const uint32_t i : piece.runs) pixels += runs[i].end - runs[i].begin;
  return pixels;
}

Mask encode_mask(const std::string& file, const RawValues& raw, const AxisLayout& reading,
                 std::optional<int64_t> ignore_label, const SizeCheck& check) {
  return std::visit(
      [&](const auto& values) { return encode(file, values, reading, ignore_label, check); }, raw);
}

}  // namespace starfeed

// ImageJ's ROIs, in the binary form that its RoiDecoder documents: alone, in the ROI Manager's
// archive, in a folder, or as a TIFF's overlay.
#include <re2/re2.h>

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>

#include "server/annotations/annotation_files.h"
#include "server/annotations/curves.h"
#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/formats/text_file.h"
#include "server/formats/zip_file.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

// Where the header's fields start.
enum Field {
  kVersion = 4,
  kType = 6,
  kTop = 8,
  kLeft = 10,
  kBottom = 12,
  kRight = 14,
  kCount = 16,
  kFineBox = 18,
  kLongCount = 18,
  kPathLength = 36,
  kSubtype = 48,
  kOptions = 50,
  kCornerDiameter = 54,
  kPage = 56,
  kSecondHeader = 60,
  kPoints = 64
};
enum SecondField {
  kSlice = 8,
  kFrame = 12,
  kNameStart = 16,
  kNameLength = 20,
  kGroup = 30,
  kLongGroup = 52
};
enum Type { kPolygon = 0, kRectangle = 1, kOval = 2, kFreehand = 7, kTraced = 8, kLastType = 10 };
enum Subtype { kText = 1, kImage = 4 };
enum Option { kSpline = 1, kSubPixel = 128 };
enum Segment { kMove = 0, kLine = 1, kCubic = 3, kClose = 4 };

class Roi {
 public:
  // `entry` is the ROI's file name.
  Roi(const std::string& entry, std::string_view bytes, Filler& filler)
      : entry_(entry), bytes_(bytes), filler_(filler) {
    if (!bytes.starts_with("Iout") || number(kType, 1) > kLastType) refuse();
  }

  // A point or a line has none.
  Area area() const {
    const int64_t type = number(kType, 1);
    if (number(kPathLength, 4) > 0) return filler_.as_imagej(path());
    if (number(kSubtype, 2) == kText || number(kSubtype, 2) == kImage) return {};
    if (type == kRectangle || type == kOval) return boxed(type == kOval);
    if (type != kPolygon && type != kFreehand && type != kTraced) return {};
    Ring ring = points();
    if ((number(kOptions, 2) & kSpline) != 0 && ring.size() > 2) {
      filler_.check(ring);
      const double length = type == kFreehand ? smoothed_perimeter_of(ring) : perimeter_of(ring);
      filler_.count_vertices(static_cast<int64_t>(length / 2));
      ring = spline_through(ring, length);
    }
    return filler_.as_imagej({&ring, 1});
  }

  void describe(Annotation& annotation) const {
    const int64_t second = number(kSecondHeader, 4);
    const auto field = [&](int offset, int bytes) {
      return second > 0 && second + offset + bytes <= std::ssize(bytes_)
                 ? number(second + offset, bytes)
                 : 0;
    };
    std::string name = std::filesystem::path(entry_).stem();
    if (const int64_t length = field(kNameLength, 4); length > 0 && field(kNameStart, 4) > 0)
      name = decode_text(filler_.file(),
                         "\xFE\xFF" + std::string(part(field(kNameStart, 4), 2 * length)));
    // The ROI Manager's own names give the place, and in a stack the page before it.
    static const RE2 kAutomatic(R"((?:(\d{4,6})-)?\d{4,6}-\d{4,6}(?:-\d{1,3})*)");
    std::string page;
    if (!RE2::FullMatch(name, kAutomatic, &page)) annotation.name = name;
    int64_t group = number(kVersion, 2) >= 228 ? field(kGroup, 1) : 0;
    if (group == 0 && number(kVersion, 2) >= 229) group = field(kLongGroup, 2);
    if (group > 0) annotation.class_name = fmt::format("Group {}", group);
    annotation.object = group > 0 ? annotation.class_name : annotation.name;

    const auto from_one = [](int64_t value) {
      return static_cast<int>(std::min<int64_t>(value, Box::kFar)) - 1;
    };
    annotation.plane = {from_one(field(kFrame, 4)), from_one(field(kSlice, 4))};
    if (annotation.plane != Plane()) return;
    annotation.plane.page =
        from_one(number(kPage, 4) > 0 ? number(kPage, 4) : parse_number<int>(page).value_or(0));
  }

 private:
  [[noreturn]] void refuse() const {
    throw DataError("{} is damaged, or {} is not one of ImageJ's ROIs: save it again.",
                    filler_.file(), entry_.substr(0, 200));
  }

  std::string_view part(int64_t start, int64_t count) const {
    if (start + count > std::ssize(bytes_)) refuse();
    return bytes_.substr(start, count);
  }

  int64_t number(int64_t start, int bytes) const {
    int64_t value = 0;
    for (const char byte : part(start, bytes)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  // It is signed only as far as -5000, which leaves more room for large images.
  int position(int64_t start) const {
    const auto value = static_cast<int>(number(start, 2));
    return value >= (1 << 16) - 5000 ? value - (1 << 16) : value;
  }

  double real(int64_t start) const {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(number(start, 4)));
    if (!(std::abs(value) <= Filler::kFarthest)) refuse();
    return value;
  }

  bool is_fine(int since_version) const {
    return (number(kOptions, 2) & kSubPixel) != 0 && number(kVersion, 2) >= since_version;
  }

  Area boxed(bool is_oval) const {
    const bool fine = is_fine(223);
    const int left = fine ? static_cast<int>(real(kFineBox)) : position(kLeft);
    const int top = fine ? static_cast<int>(real(kFineBox + 4)) : position(kTop);
    const auto side = [&](int offset, int whole) {
      return std::max(fine ? static_cast<int>(std::ceil(real(kFineBox + offset))) : whole, 1);
    };
    const int width = side(8, position(kRight) - left);
    const int height = side(12, position(kBottom) - top);
    if (is_oval) return filler_.imagej_oval(left, top, width, height);
    const Ring ring = rounded_rectangle({1.0 * left, 1.0 * top}, width, height,
                                        std::max(position(kCornerDiameter), 0));
    return filler_.as_imagej({&ring, 1});
  }

  Ring points() const {
    const int64_t count = number(kCount, 2) > 0 ? number(kCount, 2) : number(kLongCount, 4);
    const bool fine = is_fine(222);
    Ring ring;
    for (int64_t i = 0; i < count; ++i) {
      const auto along = [&](int64_t axis, int start) {
        if (fine) return real(kPoints + 4 * ((1 + axis) * count + i));
        return 1.0 * position(start) + std::max(position(kPoints + 2 * (axis * count + i)), 0);
      };
      ring.push_back({along(0, kLeft), along(1, kTop)});
    }
    return ring;
  }

  // Each segment is its kind and then its points, all as floats.
  std::vector<Ring> path() const {
    std::vector<Ring> rings;
    const int64_t end = kPoints + 4 * number(kPathLength, 4);
    for (int64_t at = kPoints; at < end;) {
      const auto kind = static_cast<int>(real(at));
      at += 4;
      if (kind == kMove) rings.emplace_back();
      if (kind < kMove || kind > kClose || rings.empty()) refuse();
      Ring controls;
      for (int i = 0; kind <= kCubic && i < std::max(kind, 1); ++i, at += 8)
        controls.push_back({real(at), real(at + 4)});
      Ring& ring = rings.back();
      if (kind <= kLine) {
        ring.push_back(controls[0]);
      } else if (kind == kClose) {
        ring.push_back(ring[0]);
      } else {
        const int64_t before = std::ssize(ring);
        append_curve(ring, controls);
        filler_.count_vertices(std::ssize(ring) - before);
      }
    }
    return rings;
  }

  const std::string& entry_;
  std::string_view bytes_;
  Filler& filler_;
};

namespace fs = std::filesystem;

// macOS adds a hidden twin of each file.
bool is_roi_name(const fs::path& name) {
  return lower_case(name.extension().string()) == ".roi" &&
         !name.filename().string().starts_with('.');
}

std::vector<fs::path> rois_in_folder(const fs::path& folder) {
  const bool has_listing = is_remote(folder) ? is_on_s3(folder) : access(folder.c_str(), R_OK) == 0;
  std::vector<fs::path> files = has_listing ? entries_of(folder) : std::vector<fs::path>();
  std::erase_if(files, std::not_fn(is_roi_name));
  return files;
}

std::vector<zip_stat_t> rois_in_archive(const ZipFile& archive) {
  std::vector<zip_stat_t> entries = archive.entries();
  std::erase_if(entries, [](const zip_stat_t& entry) { return !is_roi_name(entry.name); });
  return entries;
}

std::string unzipped(const fs::path& file, const ZipFile& archive, const zip_stat_t& entry) {
  const ZipFile::Entry in = archive.open(entry);
  std::string bytes(entry.size, '\0');
  if (!ZipFile::read(in, bytes.data(), bytes.size()) || !ZipFile::ends_here(in))
    refuse_damaged(file, fmt::format("{:.200} cannot be unzipped", entry.name));
  return bytes;
}

}  // namespace

bool holds_imagej_rois(const fs::path& archive_or_folder) {
  if (is_folder(archive_or_folder)) return !rois_in_folder(archive_or_folder).empty();
  const ZipFile archive(archive_or_folder);
  return !archive.is_open() || !rois_in_archive(archive).empty();  // Reading refuses a damaged one.
}

bool has_overlay(const fs::path& image) {
  try {
    return !read_overlay(image).empty() && !read_imagej(image).all.empty();
  } catch (const DataError&) {
    return true;  // Reading it will say what is wrong.
  }
}

Annotations read_imagej(const fs::path& path) {
  constexpr uint64_t kMostUnzipped = 1 << 28;
  Filler filler(path);
  Annotations result;
  int id = 0;
  const auto add = [&](const std::string& name, std::string_view bytes) {
    const Roi roi(name, bytes, filler);
    Annotation annotation{.id = ++id, .area = roi.area()};
    roi.describe(annotation);
    if (annotation.name != "|SB|") result.add(std::move(annotation));  // A scale bar.
  };
  if (const bool has_many = is_folder(path); has_many || is_roi_name(path)) {
    for (const fs::path& file : has_many ? rois_in_folder(path) : std::vector{path})
      add(file.filename(), read_small_file(file));
    return result;
  }
  if (is_array_name(path)) {
    for (const std::string& roi : read_overlay(path)) add("", roi);
    return result;
  }
  const ZipFile archive(path);
  if (!archive.is_open()) refuse_damaged(path, "it does not open as a zip archive");
  const std::vector<zip_stat_t> entries = rois_in_archive(archive);
  uint64_t bytes = 0;
  for (const zip_stat_t& entry : entries) {
    bytes += std::min<uint64_t>(entry.size, kMostUnzipped + 1);
    if (bytes <= kMostUnzipped) continue;
    throw DataError("{} has over {} of ROIs when unzipped: check it, or split it with its image.",
                    path.string(), format_bytes(kMostUnzipped));
  }
  for (const zip_stat_t& entry : entries) add(entry.name, unzipped(path, archive, entry));
  return result;
}

}  // namespace starfeed

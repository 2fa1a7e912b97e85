#pragma once

#include <string_view>

namespace starfeed {

// libjpeg only warns of corrupt data, and makes up the rest. These few of its warnings are about a
// header's fields, and leave every pixel right. libtiff passes on nothing but their text.
inline bool is_harmless_jpeg_warning(std::string_view text) {
  return text.starts_with("Invalid SOS parameters") ||
         text.starts_with("Warning: unknown JFIF revision") ||
         text.starts_with("Unknown Adobe color transform");
}

}  // namespace starfeed

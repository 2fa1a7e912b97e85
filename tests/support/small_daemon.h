// An engine that has loaded one small image.
#pragma once

#include <fstream>

#include "server/service/engine.h"

namespace starfeed {

struct SmallDaemon {
  SmallDaemon() {
    std::filesystem::create_directories(folder);
    write_squares(folder / "a.npy");
    write_squares(folder / "a_mask.npy");
    engine.load();
    std::filesystem::remove_all(folder);
  }

  // An 8-bit .npy file.
  static void write_squares(const std::filesystem::path& file) {
    std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (64, 64), }";
    header.resize(117, ' ');
    std::ofstream out(file, std::ios::binary);
    out << std::string("\x93NUMPY\x01\x00\x76\x00", 10) << header << '\n';
    for (int i = 0; i < 64 * 64; ++i) out.put(i / 64 % 32 > 9 && i % 32 > 9 ? '\1' : '\0');
  }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("starfeed-test-" + random_id());
  const Config config = read_config(
      parse_yaml("{data: {images: a.npy, masks: a_mask.npy}, patch_size: [48, 48], threads: 4, "
                 "augment: [rotate, elastic, noise]}",
                 "", folder));
  Engine engine{config, DataDevice(config.device)};
};

}  // namespace starfeed

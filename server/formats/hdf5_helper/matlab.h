// The HDF5 program also reads MATLAB's files, whose newest version is HDF5.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "server/formats/hdf5_helper/pipe.h"

namespace starfeed::hdf5 {

inline void send(const void* data, size_t bytes) {
  if (std::fwrite(data, 1, bytes, stdout) != bytes || std::fflush(stdout) != 0) std::_Exit(1);
}

[[noreturn]] inline void refuse(const std::string& refusal) {
  Header header{};
  refusal.copy(header.refusal, sizeof header.refusal - 1);
  send(&header, sizeof header);
  std::_Exit(0);
}

// Without a name, it sends the label image.
void send_matlab(const char* path, const std::string& name, bool with_values);

}  // namespace starfeed::hdf5

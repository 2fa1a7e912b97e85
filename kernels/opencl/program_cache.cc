#include "kernels/opencl/program_cache.h"

#include <xxhash.h>

#include <fstream>
#include <iterator>
#include <random>

#include "opencl_source.h"

namespace starfeed::opencl {
namespace {

namespace fs = std::filesystem;
using Binary = std::vector<unsigned char>;

std::string build_flags(const cl::Device& device) {
  const bool exact =
      (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return exact ? "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2";
}

std::string file_name(const cl::Device& device) {
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  const std::string key =
      platform.getInfo<CL_PLATFORM_VERSION>() + '\n' + device.getInfo<CL_DEVICE_NAME>() + '\n' +
      device.getInfo<CL_DRIVER_VERSION>() + '\n' + build_flags(device) + kSource;
  return std::to_string(XXH3_64bits(key.data(), key.size())) + ".bin";
}

// The file is a checksum, then the binary: drivers may crash on a damaged one.
std::optional<Binary> read_binary(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  uint64_t checksum = 0;
  if (!in.read(reinterpret_cast<char*>(&checksum), sizeof checksum)) return std::nullopt;
  Binary binary(std::istreambuf_iterator<char>(in), {});
  if (XXH3_64bits(binary.data(), binary.size()) != checksum) return std::nullopt;
  return binary;
}

bool write_binary(const fs::path& file, const Binary& binary) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  // Other daemons may read or write it at the same time.
  const fs::path draft = file.string() + "." + std::to_string(std::random_device()());
  const uint64_t checksum = XXH3_64bits(binary.data(), binary.size());
  std::ofstream out(draft, std::ios::binary);
  out.write(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  out.write(reinterpret_cast<const char*>(binary.data()), std::ssize(binary));
  out.close();
  if (out) fs::rename(draft, file, error);
  if (out && !error) return true;
  fs::remove(draft, error);
  return false;
}

}  // namespace

cl::Program load_program(const cl::Context& context, const cl::Device& device,
                         const Options& options) {
  const fs::path file = options.cache_folder / file_name(device);
  if (const std::optional<Binary> binary = read_binary(file)) {
    try {
      cl::Program program(context, {device}, cl::Program::Binaries{*binary});
      program.build(device, build_flags(device).c_str());
      return program;
    } catch (const cl::Error& error) {
      options.warn("compiling again, as the driver refuses " + file.string() + " (" +
                   describe(error) + ")");
    }
  }
  cl::Program program(context, kSource);
  try {
    program.build(device, build_flags(device).c_str());
  } catch (const cl::Error& error) {
    throw DeviceFailure("the driver cannot compile the kernels (" + describe(error) +
                        "): " + program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device).substr(0, 2000));
  }
  const Binary binary = program.getInfo<CL_PROGRAM_BINARIES>().at(0);
  if (!binary.empty() && !write_binary(file, binary)) {
    options.warn("cannot write to " + options.cache_folder.string() +
                 ", so every start compiles the kernels: set cache_dir to a writable folder");
  }
  return program;
}

}  // namespace starfeed::opencl

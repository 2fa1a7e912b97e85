#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <sstream>

#include "server/common/errors.h"
#include "server/common/file_descriptor.h"
#include "server/common/process_identity.h"
#include "server/formats/hdf5_helper/pipe.h"
#include "server/formats/readers.h"
#include "server/storage/input_file.h"

namespace starfeed {
namespace {

class Helper {
 public:
  Helper(const Location& location, std::string what, const std::string& by_default = "")
      : name_(location.container.string() + location.inside), file_(location.container) {
    std::string program = installed_file("starfeed_hdf5");
    std::string file = file_.c_str();
    std::string data_set = location.inside.empty() ? by_default : location.inside.substr(1);
    if (what.starts_with("matlab") && data_set.starts_with('/')) data_set.erase(0, 1);
    char* arguments[] = {program.data(), file.data(), data_set.data(), what.data(), nullptr};
    int ends[2] = {-1, -1};
    int error = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
    output_ = FileDescriptor(ends[0]);
    const FileDescriptor input(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input.get(), STDOUT_FILENO);
    if (error == 0)
      error = posix_spawn(&child_, program.c_str(), &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
      throw DataError("{} needs {}, which cannot be started ({}): install Starfeed again.", name_,
                      program, system_message(error));
    }
  }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  const std::string& name() const { return name_; }

  void read(void* to, size_t bytes) {
    // A slow disk may keep it silent, but only a loop keeps it busy for long without any output.
    constexpr double kMaxBusySeconds = 20;
    const double busy_before = busy_seconds();
    for (auto* next = static_cast<char*>(to); bytes > 0;) {
      pollfd watched{output_.get(), POLLIN, 0};
      if (poll(&watched, 1, 1000) <= 0) {
        if (busy_seconds() - busy_before > kMaxBusySeconds)
          refuse_damaged(name_, "HDF5 never finishes reading it");
        continue;
      }
      const ssize_t count = ::read(output_.get(), next, bytes);
      if (count <= 0) refuse_damaged(name_, "HDF5 cannot read it");
      next += count;
      bytes -= count;
    }
  }

  hdf5::Header read_header() {
    hdf5::Header header{};
    read(&header, sizeof header);
    header.refusal[sizeof header.refusal - 1] = '\0';
    return header;
  }

 private:
  double busy_seconds() const {
    clockid_t clock = 0;
    timespec used{};
    if (clock_getcpuclockid(child_, &clock) == 0) clock_gettime(clock, &used);
    return static_cast<double>(used.tv_sec);
  }

  std::string name_;
  LocalName file_;
  FileDescriptor output_;
  pid_t child_ = 0;
};

void read_blocks(Helper& helper, RawArray& array) {
  const Index whole = shape_of(array);
  Buffer<uint8_t> values;
  for (size_t left = array.bytes().size(); left > 0; left -= values.size()) {
    hdf5::Block block{};
    helper.read(&block, sizeof block);
    const Index corner(block.corner, block.corner + whole.size());
    const Index shape(block.shape, block.shape + whole.size());
    size_t bytes = array.value_bytes();
    for (size_t i = 0; i < whole.size(); ++i) {
      if (corner[i] < 0 || shape[i] < 1 || shape[i] > whole[i] - corner[i])
        refuse_damaged(helper.name(), "a chunk lies outside it");
      bytes *= shape[i];
    }
    if (bytes > left) refuse_damaged(helper.name(), "its chunks overlap");
    values.resize(bytes);
    helper.read(values.data(), bytes);
    copy_block({values.data(), strides_of(shape)}, part_of(array, corner), shape,
               array.value_bytes());
  }
}

}  // namespace

RawArray read_hdf5(const Location& location, const ReadRequest& request) {
  const bool is_matlab = is_matlab_name(location.container);
  const std::string what = request.with_values ? "values" : "header";
  const bool wants_classes = is_matlab && request.role == ReadRequest::Role::kClasses;
  Helper helper(location, is_matlab ? "matlab_" + what : what,
                wants_classes ? hdf5::kClassesOfMatlab : "");
  const hdf5::Header header = helper.read_header();
  if (header.refusal[0] != '\0') throw DataError("{} {}", helper.name(), header.refusal);
  RawArray array{{}, NumberType(helper.name(), {header.type, 3}).values()};
  for (int i = 0; i < std::min(header.axes, hdf5::kMaxAxes); ++i) {
    array.axes.push_back({Axis::named({&header.names[i], 1}),
                          static_cast<int>(std::clamp<int64_t>(header.shape[i], 0, 1 << 30))});
  }
  std::copy_n(header.voxel_size, 3, array.voxel_size.begin());
  if (allocate_values(helper.name(), request, array, std::nullopt)) read_blocks(helper, array);
  return array;
}

std::vector<std::string> hdf5_data_sets(const std::filesystem::path& file) {
  std::istringstream lines(Helper(Location(file), "list").read_header().refusal);
  std::vector<std::string> names;
  for (std::string line; std::getline(lines, line) && line.starts_with('/');) names.push_back(line);
  return names;
}

}  // namespace starfeed

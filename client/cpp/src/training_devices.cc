#include "training_devices.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

namespace starfeed::client {
namespace {

using Ids = std::vector<std::string>;

// Its stdout and stderr, or nothing if it cannot be started.
std::optional<std::string> output_of(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC) != 0) return std::nullopt;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  char part[4096];
  for (ssize_t count = 0;
       (count = read(ends[0], part, sizeof part)) > 0 || (count < 0 && errno == EINTR);)
    output.append(part, std::max<ssize_t>(count, 0));
  close(ends[0]);
  if (error != 0) return std::nullopt;
  waitpid(child, nullptr, 0);
  return output;
}

// The program knows every vendor's numbering, and loads no driver into this process.
std::optional<Ids> ask_program(const std::optional<Ids>& given) {
  const char* chosen = std::getenv("STARFEED_BINARY");
  std::vector<std::string> command{chosen != nullptr && *chosen != '\0' ? chosen : "starfeed",
                                   "devices", "--json"};
  if (given) {
    google::protobuf::ListValue list;
    for (const std::string& id : *given) list.add_values()->set_string_value(id);
    std::string json;
    if (google::protobuf::util::MessageToJsonString(list, &json).ok())
      command.push_back("--set=training_devices=" + json);
  }
  const std::optional<std::string> output = output_of(command);
  if (!output) return std::nullopt;
  // Drivers may print lines of their own around the report.
  const size_t start = std::min(output->find("{\n"), output->size());
  const std::string json = output->substr(start, output->rfind("\n}") + 2 - start);
  google::protobuf::Struct report;
  if (!google::protobuf::util::JsonStringToMessage(json, &report).ok() ||
      !report.fields().contains("training"))
    throw Error(Error::Kind::kDevice, "`starfeed devices` has failed: " + *output);
  Ids ids;
  for (const auto& device : report.fields().at("devices").list_value().values()) {
    const auto& row = device.struct_value().fields();
    if (row.at("training").bool_value()) ids.push_back(row.at("id").string_value());
  }
  return ids;
}

// This starts CUDA in the process, as a trainer is about to do anyway.
Ids ask_cuda() {
  void* cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (cuda == nullptr && access("/dev/kfd", F_OK) == 0) {
    throw Error(Error::Kind::kDevice,
                "the AMD GPU that trains is unknown: set StreamOptions::training_devices.");
  }
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    void* function = cuda == nullptr ? nullptr : dlsym(cuda, name);
    return function != nullptr &&
           reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  };
  int gpu = 0;
  char address[32] = "";
  if (call("cuInit", 0U) && call("cuDeviceGet", &gpu, 0) &&
      call("cuDeviceGetPCIBusId", &address[0], int{sizeof address}, gpu))
    return {address};
  return {};
}

}  // namespace

bool is_on_this_host(const v1::GetStatusResponse& daemon) {
  std::string boot_id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id;
  return daemon.boot_id() == boot_id;
}

Ids training_ids(const v1::GetStatusResponse& daemon, const std::optional<Ids>& given) {
  if (!daemon.uses_gpu() || !is_on_this_host(daemon) || (given && given->empty())) return {};
  if (std::optional<Ids> ids = ask_program(given)) return *ids;
  return given ? *given : ask_cuda();
}

}  // namespace starfeed::client

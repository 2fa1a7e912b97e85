#include "server/devices/nvidia.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <span>
#include <sstream>

#include "server/common/errors.h"
#include "server/common/file_descriptor.h"

namespace starfeed {
namespace {

// Runs `work` in a forked child and returns what it prints to stdout; nothing if it returns false,
// crashes or takes a minute. So a driver can neither hang this process nor stay loaded in it.
std::optional<std::string> output_of_child(const std::function<bool()>& work) {
  int ends[2] = {-1, -1};
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, there is no exit status to wait for.
  std::fflush(stdout);
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    const bool succeeded = work();
    std::fflush(stdout);
    _exit(succeeded ? 0 : 1);
  }
  if (child < 0)
    throw RunError("cannot look for GPUs ({}): raise the limits on processes and open files.",
                   system_message(errno));
  const FileDescriptor from_child(ends[0]);
  close(ends[1]);

  std::string output;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  for (ssize_t count = -1; count != 0;) {
    const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
        deadline - std::chrono::steady_clock::now());
    pollfd watched{from_child.get(), POLLIN, 0};
    if (left.count() <= 0 || poll(&watched, 1, static_cast<int>(left.count())) == 0) {
      kill(child, SIGKILL);  // Not waited for: a process that is stuck in a driver does not die.
      return std::nullopt;
    }
    char chunk[4096];
    count = read(from_child.get(), chunk, sizeof chunk);
    if (count > 0) output.append(chunk, count);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0 ? std::optional(output) : std::nullopt;
}

// Both libraries return 0 for success. They are declared here, so that building needs no CUDA.
class Library {
 public:
  explicit Library(const char* name) : handle_(dlopen(name, RTLD_NOW)) {}

  // -1 if the library or the function is missing.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* function = handle_ == nullptr ? nullptr : dlsym(handle_, name);
    return function == nullptr ? -1
                               : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

 private:
  void* handle_;
};

struct NvmlPci {
  char legacy_id[16];
  unsigned numbers[5];
  char id[32];
};

constexpr unsigned kTextSize = 96;

// Children print as nvidia-smi does, so that one parser serves all.
void print_gpu(const std::string& uuid, const char* pci, uint64_t bytes, const char* name) {
  fmt::print("{}, {}, {}, {}\n", uuid, pci, bytes >> 20, name);
}

void print_mig_devices(const Library& nvml, void* gpu) {
  unsigned slices = 0;
  nvml.call("nvmlDeviceGetMaxMigDeviceCount", gpu, &slices);
  for (unsigned i = 0; i < slices; ++i) {
    void* slice = nullptr;
    char uuid[kTextSize] = {};
    if (nvml.call("nvmlDeviceGetMigDeviceHandleByIndex", gpu, i, &slice) == 0 &&
        nvml.call("nvmlDeviceGetUUID", slice, uuid, kTextSize) == 0) {
      fmt::print("(UUID: {})\n", uuid);
    }
  }
}

bool print_nvml_gpus() {
  const Library nvml("libnvidia-ml.so.1");
  unsigned count = 0;
  if (nvml.call("nvmlInit_v2") != 0 || nvml.call("nvmlDeviceGetCount_v2", &count) != 0)
    return false;
  for (unsigned i = 0; i < count; ++i) {
    void* gpu = nullptr;
    char uuid[kTextSize] = {};
    // A GPU that a cgroup withholds is counted, but has no handle. CUDA does not count it.
    if (nvml.call("nvmlDeviceGetHandleByIndex_v2", i, &gpu) != 0 ||
        nvml.call("nvmlDeviceGetUUID", gpu, uuid, kTextSize) != 0) {
      continue;
    }
    char name[kTextSize] = {};
    NvmlPci pci{};
    uint64_t total_free_used[3] = {};
    nvml.call("nvmlDeviceGetName", gpu, name, kTextSize);
    nvml.call("nvmlDeviceGetPciInfo_v3", gpu, &pci);
    nvml.call("nvmlDeviceGetMemoryInfo", gpu, total_free_used);
    print_gpu(uuid, pci.id, total_free_used[0], name);
    print_mig_devices(nvml, gpu);
  }
  return true;
}

bool print_cuda_gpus() {
  constexpr int kNoDevice = 100;
  constexpr int kInvalidDevice = 101;
  const Library cuda("libcuda.so.1");
  const int status = cuda.call("cuInit", 0U);
  if (status == kNoDevice || status == kInvalidDevice) return true;
  int count = 0;
  if (status != 0 || cuda.call("cuDeviceGetCount", &count) != 0) return false;
  for (int i = 0; i < count; ++i) {
    int gpu = 0;
    std::array<uint8_t, 16> uuid{};
    if (cuda.call("cuDeviceGet", &gpu, i) != 0 || cuda.call("cuDeviceGetUuid", &uuid, gpu) != 0) {
      return false;
    }
    char pci[kTextSize] = {};
    char name[kTextSize] = {};
    size_t bytes = 0;
    cuda.call("cuDeviceGetPCIBusId", pci, int{kTextSize}, gpu);
    cuda.call("cuDeviceGetName", name, int{kTextSize}, gpu);
    cuda.call("cuDeviceTotalMem_v2", &bytes, gpu);
    print_gpu(format_uuid(uuid), pci, bytes, name);
  }
  return true;
}

std::optional<std::string> run_nvidia_smi(const char* first, const char* second = nullptr) {
  return output_of_child(
      [&] { return execlp("nvidia-smi", "nvidia-smi", first, second, nullptr) == 0; });
}

NvidiaGpus parse(const std::optional<std::string>& output) {
  if (!output) return std::nullopt;
  std::vector<NvidiaGpu> gpus;
  size_t current = 0;
  std::istringstream lines(*output);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("GPU-")) {
      current = gpus.size();
      NvidiaGpu& gpu = gpus.emplace_back();
      std::istringstream fields(line);
      std::string pci;
      std::string mebibytes;
      std::getline(fields, gpu.uuid, ',');
      std::getline(fields >> std::ws, pci, ',');
      std::getline(fields, mebibytes, ',');
      std::getline(fields >> std::ws, gpu.name);
      gpu.pci = parse_pci(pci);
      gpu.memory_bytes = std::strtoull(mebibytes.c_str(), nullptr, 10) << 20;
    } else if (const size_t mark = line.find("(UUID: "); mark != std::string::npos) {
      const std::string uuid = line.substr(mark + 7, line.find(')', mark) - mark - 7);
      if (uuid.starts_with("MIG-")) {
        if (current < gpus.size()) gpus[current].mig_uuids.push_back(uuid);
        continue;
      }
      for (current = 0; current < gpus.size() && gpus[current].uuid != uuid;) ++current;
    }
  }
  return gpus;
}

}  // namespace

NvidiaGpus ask_nvml() {
  if (NvidiaGpus gpus = parse(output_of_child(print_nvml_gpus))) return gpus;
  const std::optional<std::string> table = run_nvidia_smi(
      "--query-gpu=uuid,pci.bus_id,memory.total,name", "--format=csv,noheader,nounits");
  return table ? parse(*table + run_nvidia_smi("-L").value_or("")) : std::nullopt;
}

NvidiaGpus ask_cuda() { return parse(output_of_child(print_cuda_gpus)); }

std::string format_uuid(const std::array<uint8_t, 16>& bytes) {
  const auto part = [&](size_t first, size_t count) {
    return fmt::format("{:02x}", fmt::join(std::span(bytes).subspan(first, count), ""));
  };
  return fmt::format("GPU-{}-{}-{}-{}-{}", part(0, 4), part(4, 2), part(6, 2), part(8, 2),
                     part(10, 6));
}

}  // namespace starfeed

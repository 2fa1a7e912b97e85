#include "server/common/resource_limits.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// The n-th number in the file; 0 for "max", a missing file or no such number.
double number_in(const fs::path& file, int n = 0) {
  std::ifstream in(file);
  double value = 0;
  for (int i = 0; i <= n; ++i) in >> value;
  return in ? value : 0;
}

void tighten(std::optional<double>& limit, double amount, double per = 1) {
  if (amount > 0 && per > 0) limit = std::min(limit.value_or(amount / per), amount / per);
}

// The number that it starts with, as Slurm writes "4(x2)"; or 0.
double number_in_variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? 0 : std::strtod(text, nullptr);
}

}  // namespace

CgroupLimits cgroup_limits(const fs::path& membership, const fs::path& mount) {
  CgroupLimits limits;
  std::ifstream in(membership);
  // Each line is "id:controllers:path". Version 2 names no controllers.
  for (std::string id, controllers, path;
       std::getline(in, id, ':') && std::getline(in, controllers, ':') && std::getline(in, path);) {
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const fs::path folder = mount / controllers / group;
      tighten(limits.cpus, number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1));
      tighten(limits.cpus, number_in(folder / "cpu.cfs_quota_us"),
              number_in(folder / "cpu.cfs_period_us"));
      tighten(limits.memory_bytes, number_in(folder / "memory.max"));
      tighten(limits.memory_bytes, number_in(folder / "memory.limit_in_bytes"));
      if (group.empty()) break;
    }
  }
  return limits;
}

int usable_cpus() {
  cpu_set_t allowed;
  const double cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : static_cast<int>(std::thread::hardware_concurrency());
  std::optional<double> limit = cgroup_limits().cpus;
  // Slurm need not enforce its allocation, and Ray never does: the Python client passes that on.
  for (const char* name : {"SLURM_CPUS_PER_TASK", "STARFEED_CPUS"})
    tighten(limit, number_in_variable(name));
  return std::max(1, static_cast<int>(std::ceil(std::min(cpus, limit.value_or(cpus)))));
}

int local_trainers() {
  double most = 1;
  for (const char* name :
       {"LOCAL_WORLD_SIZE", "SLURM_STEP_TASKS_PER_NODE", "OMPI_COMM_WORLD_LOCAL_SIZE"})
    most = std::max(most, number_in_variable(name));
  return static_cast<int>(std::min(most, 1e6));
}

bool is_local_with_room(const fs::path& folder, double bytes) {
  constexpr uint32_t kXfs = 0x58465342;  // Older kernels' headers lack these two.
  constexpr uint32_t kZfs = 0x2fc12fc1;
  constexpr uint32_t kLocal[] = {EXT4_SUPER_MAGIC,      kXfs, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                 OVERLAYFS_SUPER_MAGIC, kZfs};
  struct statfs found {};
  return access(folder.c_str(), W_OK) == 0 && statfs(folder.c_str(), &found) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(found.f_type)) > 0 &&
         static_cast<double>(found.f_bavail) * static_cast<double>(found.f_bsize) >= bytes;
}

double usable_memory_bytes() {
  const auto installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min(installed, cgroup_limits().memory_bytes.value_or(installed));
}

}  // namespace starfeed

#include "server/devices/policy.h"

#include <gmock/gmock.h>

#include "server/common/errors.h"
#include "server/config/config.h"

namespace starfeed {
namespace {

using opencl::DeviceInfo;
using testing::HasSubstr;

constexpr uint32_t kNvidia = 0x10DE;
constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kIntel = 0x8086;

// The GPU on bus n is called "bus n", and its UUID starts with GPU-0n.
std::array<uint8_t, 16> uuid(uint32_t bus) { return {static_cast<uint8_t>(bus), 0xAB}; }

DeviceInfo on_opencl(uint32_t vendor, uint32_t bus, bool identified = true) {
  DeviceInfo info;
  info.name = fmt::format("bus {}", bus);
  info.type = DeviceInfo::Type::kGpu;
  info.vendor_id = vendor;
  if (identified) info.pci = {0, bus, 0, 0};
  if (!identified) info.platform_index = 1;
  return info;
}

// OpenCL lists NVIDIA's GPUs backwards, and has a CPU device too.
DriverReport host(int nvidia_gpus, std::optional<std::string> visible = std::nullopt,
                  std::vector<DeviceInfo> others = {}) {
  DriverReport findings;
  findings.opencl = {1, std::move(others), {}};
  findings.opencl.devices.emplace_back().type = DeviceInfo::Type::kCpu;
  findings.opencl.devices.back().name = "pocl";
  if (nvidia_gpus > 0) findings.nvml.emplace();
  for (uint32_t bus = nvidia_gpus; bus > 0; --bus) {
    findings.nvml->push_back({format_uuid(uuid(bus)),
                              PciAddress{0, bus, 0, 0},
                              1,
                              fmt::format("bus {}", bus),
                              {fmt::format("MIG-{}a", bus)}});
    findings.opencl.devices.push_back(on_opencl(kNvidia, bus));
  }
  findings.cuda_visible_devices = std::move(visible);
  return findings;
}

// The chosen device's name, or the refusal.
std::string choose(const DriverReport& findings, const std::string& spec,
                   std::vector<std::string> keys = {}) {
  keys.push_back("data_gen_device=" + spec);
  try {
    const Inventory inventory = make_inventory(findings);
    return choose_device(inventory, load_device_config(std::nullopt, keys)).name;
  } catch (const DeviceError& error) {
    return error.what();
  }
}

std::string visible_names(const DriverReport& findings) {
  std::map<int, char> by_ordinal;
  for (const Device& device : make_inventory(findings).devices) {
    if (device.is_gpu() && device.visible_as) by_ordinal[*device.visible_as] = device.name.back();
  }
  std::string names;
  for (const auto& entry : by_ordinal) names += entry.second;
  return names;
}

TEST(Visibility, FollowsCudasRules) {
  const std::pair<std::string, std::string> cases[] = {{"", ""},
                                                       {"-1", ""},
                                                       {"none", ""},
                                                       {"2,0", "31"},
                                                       {"0,2,-1,1", "13"},
                                                       {"1,7,0", "2"},
                                                       {"1, 2", "23"},
                                                       {"GPU-03", "3"},
                                                       {"GPU-02ab,0", "21"},
                                                       {"GPU-0", ""},
                                                       {"GPU-ff,1", ""},
                                                       {"MIG-2a", "2"},
                                                       {"MIG-9", ""},
                                                       {"MIG-GPU-03ab0000/1/0", "3"}};
  for (const auto& [variable, expected] : cases) {
    EXPECT_EQ(visible_names(host(3, variable)), expected) << variable;
  }
  EXPECT_EQ(visible_names(host(3)), "123");
}

TEST(Visibility, TakesCudasOwnOrder) {
  DriverReport findings = host(3, "0,1");
  findings.cuda = {(*findings.nvml)[0], (*findings.nvml)[2]};
  EXPECT_EQ(visible_names(findings), "31");
  EXPECT_EQ(choose(findings, "opencl"), "bus 1");
}

TEST(Visibility, WithOpenclAloneIsRightWhetherOrNotItObeys) {
  const auto listing = [](const std::vector<uint32_t>& buses) {
    DriverReport findings = host(0, "3,1");
    for (const uint32_t bus : buses) findings.opencl.devices.push_back(on_opencl(kNvidia, bus));
    return findings;
  };
  EXPECT_EQ(visible_names(listing({1, 2, 3, 4})), "42");
  EXPECT_EQ(visible_names(listing({4, 2})), "42");
}

DeviceInfo on_mesa(const char* platform, uint32_t vendor, uint32_t bus) {
  DeviceInfo info = on_opencl(vendor, bus, platform != std::string("Clover"));
  info.platform = platform;
  info.platform_index = info.pci ? 2 : 1;
  if (!info.pci) info.name = "Clover's twin x";
  return info;
}

TEST(Visibility, MesasDriversDoNotShiftHipsCount) {
  const DeviceInfo twin = on_mesa("Clover", kAmd, 0);
  DriverReport findings =
      host(0, std::nullopt,
           {twin, twin, on_mesa("rusticl", kAmd, 3), on_opencl(kAmd, 8), on_opencl(kAmd, 7)});
  EXPECT_EQ(visible_names(findings), "87xx3");
  EXPECT_EQ(choose(findings, "opencl", {"training_devices=[0, 2]"}), "bus 7");
  EXPECT_THAT(choose(findings, "opencl:2"), HasSubstr("that device is reserved for training"));
  findings.hip_visible_devices = "1";
  EXPECT_EQ(visible_names(findings), "7");
  findings.hip_visible_devices.reset();
  findings.rocr_visible_devices = "2,1";  // AMD's OpenCL has applied it.
  EXPECT_EQ(visible_names(findings), "87");
  findings.opencl.devices = {twin, on_mesa("rusticl", kAmd, 3), on_mesa("rusticl", kAmd, 4)};
  findings.rocr_visible_devices = "1";
  EXPECT_EQ(visible_names(findings), "4");
}

TEST(Visibility, HipTakesUuids) {
  DriverReport findings = host(0, std::nullopt, {on_opencl(kAmd, 7), on_opencl(kAmd, 8)});
  findings.hip_visible_devices = "GPU-00c0ffee12345678,0";
  const auto training = [&] {
    const Inventory inventory = make_inventory(findings);
    std::string names;
    for (const Device* device : training_devices(inventory, {})) names += device->name.back();
    return names;
  };
  EXPECT_EQ(training(), "78");  // It may be either.
  findings.amd_unique_ids[{0, 8, 0, 0}] = "00c0ffee12345678";
  EXPECT_EQ(visible_names(findings), "87");
  EXPECT_EQ(training(), "8");
  findings.amd_unique_ids.clear();
  std::copy_n("00c0ffee12345678", 16, findings.opencl.devices[1].uuid.emplace().begin());
  EXPECT_EQ(visible_names(findings), "87");
}

TEST(Visibility, FollowsIntelsRules) {
  const DriverReport intel =
      host(0, std::nullopt, {on_opencl(kIntel, 0), on_opencl(kIntel, 3), on_opencl(kIntel, 4)});
  const std::array<std::string, 3> cases[] = {{"", "", "340"},
                                              {"", "level_zero:1", "4"},
                                              {"", "level_zero:2,0", "30"},
                                              {"", "*:gpu;!level_zero:0", "40"},
                                              {"", "!level_zero:1.0", "30"},
                                              {"", "level_zero:*;!opencl:*", "340"},
                                              {"", "*:cpu", ""},
                                              {"2,1", "", "40"},
                                              {"1.0,1.1,2", "level_zero:1", "0"}};
  for (const auto& [mask, selector, expected] : cases) {
    DriverReport findings = intel;
    if (!mask.empty()) findings.ze_affinity_mask = mask;
    if (!selector.empty()) findings.oneapi_device_selector = selector;
    EXPECT_EQ(visible_names(findings), expected) << mask << " " << selector;
  }
  DriverReport findings = host(0, std::nullopt, {on_opencl(kIntel, 0), on_opencl(kIntel, 3)});
  EXPECT_EQ(choose(findings, "opencl"), "bus 0");
  findings.oneapi_device_selector = "opencl:1";  // That count includes CPUs.
  EXPECT_THAT(choose(findings, "opencl"), HasSubstr("no GPU is free"));
}

TEST(Policy, Chooses) {
  const std::vector<DeviceInfo> two_amd{on_opencl(kAmd, 8), on_opencl(kAmd, 7)};
  EXPECT_EQ(choose(host(4), "opencl"), "bus 4");
  EXPECT_EQ(choose(host(4, "2,0"), "opencl"), "bus 1");
  EXPECT_EQ(choose(host(4), "opencl", {"training_devices=[3, GPU-03, '00:01:00.0']"}), "bus 2");
  EXPECT_EQ(choose(host(4), "opencl:1"), "bus 2");
  EXPECT_EQ(choose(host(4), "opencl:GPU-03AB"), "bus 3");
  EXPECT_EQ(choose(host(4), "opencl:00000000:04:00.0"), "bus 4");
  EXPECT_EQ(choose(host(4), "opencl:4:0.0"), "bus 4");
  EXPECT_EQ(choose(host(4), "opencl:cpu"), "pocl");
  EXPECT_EQ(choose(host(1), "opencl", {"training_devices=[]"}), "bus 1");
  EXPECT_EQ(choose(host(1), "opencl", {"share_training_device=true"}), "bus 1");
  EXPECT_EQ(choose(host(2, "1,0"), "opencl", {"share_training_device=true"}), "bus 1");
  EXPECT_EQ(choose(host(1, "0", {on_opencl(kIntel, 0, false)}), "opencl"), "bus 0");
  EXPECT_EQ(choose(host(0, std::nullopt, two_amd), "opencl"), "bus 7");
  EXPECT_EQ(choose(host(0, "1,0", two_amd), "opencl"), "bus 8");
}

TEST(Policy, Refuses) {
  EXPECT_THAT(choose(host(0), "opencl"), HasSubstr("no GPU is free for it. Found: [0] pocl"));
  EXPECT_THAT(choose(host(1), "opencl"), HasSubstr("[0] bus 1 (reserved for training)"));
  EXPECT_THAT(choose(host(2, "1"), "opencl"), HasSubstr("bus 1 (hidden by CUDA_VISIBLE_DEVICES)"));
  EXPECT_THAT(choose(host(2), "opencl:0"), HasSubstr("that device is reserved for training"));
  EXPECT_THAT(choose(host(2, "0"), "opencl:1", {"share_training_device=true"}),
              HasSubstr("that device is hidden"));
  EXPECT_THAT(choose(host(2), "opencl:9"), HasSubstr("not one device"));
  EXPECT_THAT(choose(host(2), "opencl:GPU-0"), HasSubstr("not one device"));
  EXPECT_THAT(choose(host(2), "opencl", {"training_devices=[2]"}),
              HasSubstr("training_devices lists 2, which is not one GPU"));
}

TEST(Policy, NeverTakesAGpuThatMayBeTheTrainingOrAHiddenOne) {
  const std::vector<DeviceInfo> anonymous{on_opencl(kNvidia, 9, false)};
  EXPECT_THAT(choose(host(1, std::nullopt, anonymous), "opencl"), HasSubstr("of unknown identity"));
  EXPECT_THAT(choose(host(1, "", anonymous), "opencl"), HasSubstr("no GPU is free"));
}

TEST(Policy, ExplainsWsl) {
  DriverReport findings = host(1);
  findings.opencl = {};
  findings.wsl = true;
  EXPECT_THAT(choose(findings, "opencl"), HasSubstr("this is WSL2"));
}

TEST(Policy, AClientConflictsOnlyOnTheSameGpu) {
  const Inventory inventory = make_inventory(host(2));
  DeviceConfig config;
  const auto conflicts = [&](const std::vector<std::string>& ids) {
    return conflict_with_client(inventory, inventory.devices[1], config, ids).has_value();
  };
  EXPECT_TRUE(conflicts({"GPU-01", "GPU-02"}));
  EXPECT_TRUE(conflicts({"0000:02:00.0"}));
  EXPECT_TRUE(conflicts({"MIG-2a"}));
  EXPECT_FALSE(conflicts({"GPU-01", "GPU-77", "nonsense"}));
  config.share_training_device = true;
  EXPECT_FALSE(conflicts({"GPU-02"}));
}

}  // namespace
}  // namespace starfeed

// Poses as libnvidia-ml.so.1 and libcuda.so.1.
#include <cstring>

#include "tests/support/fake_drivers/host.h"

namespace {

using fake::Json;

int put_text(const Json& text, char* to, size_t size) {
  std::snprintf(to, size, "%s", text.get<std::string>().c_str());
  return 0;
}

int put_pci(const Json& gpu, const char* format, char* to, size_t size) {
  std::snprintf(to, size, format, gpu["domain"].get<int>(), gpu["bus"].get<int>());
  return 0;
}

// As the real one, it reads the environment once.
std::vector<const Json*> cuda;
bool cuda_started = false;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = fake::host()["cuda_order"].size();
  return 0;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Json** gpu) {
  *gpu = &fake::host()["gpus"][index];
  return 0;
}
int nvmlDeviceGetUUID(const Json* gpu, char* to, unsigned size) {
  return put_text(gpu->is_string() ? *gpu : (*gpu)["uuid"], to, size);
}
int nvmlDeviceGetName(const Json* gpu, char* to, unsigned size) {
  return put_text((*gpu)["name"], to, size);
}
int nvmlDeviceGetPciInfo_v3(const Json* gpu, char* info) {
  return put_pci(*gpu, "%08X:%02X:00.0", info + 36, 32);
}
int nvmlDeviceGetMemoryInfo(const Json* gpu, uint64_t* total) {
  *total = (*gpu)["memory"];
  return 0;
}
int nvmlDeviceGetMaxMigDeviceCount(const Json* /*gpu*/, unsigned* count) {
  *count = 7;
  return 0;
}
int nvmlDeviceGetMigDeviceHandleByIndex(const Json* gpu, unsigned index, const Json** slice) {
  *slice = &(*gpu)["mig"];
  return index == 2 && (*slice)->is_string() ? 0 : 6;
}

int cuInit(unsigned /*flags*/) {
  if (!cuda_started) cuda = fake::cuda_gpus();
  cuda_started = true;
  return cuda.empty() ? 100 : 0;
}
int cuDeviceGetCount(int* count) {
  *count = static_cast<int>(cuda.size());
  return cuda_started ? 0 : 3;
}
int cuDeviceGet(int* gpu, int ordinal) {
  *gpu = ordinal;
  return 0;
}
int cuDeviceGetUuid(std::array<uint8_t, 16>* uuid, int gpu) {
  *uuid = fake::uuid_bytes(*cuda[gpu]);
  return 0;
}
int cuDeviceGetPCIBusId(char* to, int size, int gpu) {
  return put_pci(*cuda[gpu], "%04x:%02x:00.0", to, size);
}
int cuDeviceGetName(char* to, int size, int gpu) {
  return put_text((*cuda[gpu])["name"], to, size);
}
int cuDeviceTotalMem_v2(size_t* bytes, int gpu) {
  *bytes = (*cuda[gpu])["memory"];
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

// An OpenCL driver for the real loader. It lists the pretended GPUs, and a context on one of them
// is really PoCL's, so that daemons on them make real batches. Each context is logged.
#include <CL/cl_icd.h>
#include <dlfcn.h>

#include <cstring>
#include <list>

#include "tests/support/fake_drivers/host.h"

namespace {

using fake::Json;

const cl_icd_dispatch* dispatch();

// Every OpenCL object starts with its table of functions.
struct Object {
  const cl_icd_dispatch* table;
  const Json* platform;
  const Json* gpu;
};

const Object& object(const void* handle) { return *static_cast<const Object*>(handle); }

void* make_object(const Json* platform, const Json* gpu) {
  static std::list<Object> objects;
  return &objects.emplace_back(Object{dispatch(), platform, gpu});
}

struct Answer {
  size_t room;
  void* to;
  size_t* size;

  cl_int bytes(const void* from, size_t count) const {
    if (to != nullptr && room < count) return CL_INVALID_VALUE;
    if (to != nullptr) std::memcpy(to, from, count);
    if (size != nullptr) *size = count;
    return CL_SUCCESS;
  }
  cl_int text(const std::string& value) const { return bytes(value.c_str(), value.size() + 1); }
  template <class T>
  cl_int value(const T& value) const {
    return bytes(static_cast<const void*>(&value), sizeof(T));
  }
};

cl_int platform_info(cl_platform_id platform, cl_platform_info what, size_t room, void* to,
                     size_t* size) {
  const Answer answer{room, to, size};
  if (what == CL_PLATFORM_NAME) return answer.text((*object(platform).platform)["name"]);
  if (what == CL_PLATFORM_VERSION) return answer.text("OpenCL 1.2 pretended");
  return answer.text(what == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "fake");
}

cl_int list_devices(cl_platform_id handle, cl_device_type type, cl_uint room, cl_device_id* to,
                    cl_uint* count) {
  const Json& platform = *object(handle).platform;
  if (platform["broken"]) return CL_OUT_OF_HOST_MEMORY;
  std::vector<const Json*> gpus;
  for (const size_t i : platform["gpus"]) gpus.push_back(&fake::host()["gpus"][i]);
  if (platform["obeys_cuda"]) gpus = fake::cuda_gpus();
  if (gpus.empty() || (type & CL_DEVICE_TYPE_GPU) == 0) return CL_DEVICE_NOT_FOUND;
  if (count != nullptr) *count = gpus.size();
  for (size_t i = 0; i < std::min<size_t>(room, gpus.size()); ++i) {
    to[i] = static_cast<cl_device_id>(make_object(&platform, gpus[i]));
  }
  return CL_SUCCESS;
}

cl_int device_info(cl_device_id device, cl_device_info what, size_t room, void* to, size_t* size) {
  const Answer answer{room, to, size};
  const Json& gpu = *object(device).gpu;
  const cl_uint domain = gpu["domain"];
  const cl_uint bus = gpu["bus"];
  switch (what) {
    case CL_DEVICE_NAME:
      return answer.text(gpu["name"]);
    case CL_DEVICE_EXTENSIONS:
      return answer.text((*object(device).platform)["extensions"]);
    case CL_DEVICE_PLATFORM:
      return answer.value(make_object(object(device).platform, nullptr));
    case CL_DEVICE_TYPE:
      return answer.value(cl_device_type{CL_DEVICE_TYPE_GPU});
    case CL_DEVICE_VENDOR_ID:
      return answer.value(gpu["vendor"].get<cl_uint>());
    case CL_DEVICE_GLOBAL_MEM_SIZE:
      return answer.value(gpu["memory"].get<cl_ulong>());
    case CL_DEVICE_UUID_KHR:
      return answer.value(fake::uuid_bytes(gpu));
    case CL_DEVICE_PCI_BUS_INFO_KHR:
      return answer.value(cl_device_pci_bus_info_khr{domain, bus, 0, 0});
    case 0x4008:
      return answer.value(bus);
    case 0x4009:
      return answer.value(cl_uint{0});
    case 0x400A:
      return answer.value(domain);
    case CL_DEVICE_TOPOLOGY_AMD: {
      std::array<uint8_t, 24> topology{CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD};
      topology[21] = static_cast<uint8_t>(bus);
      return answer.value(topology);
    }
    default:
      return CL_INVALID_VALUE;
  }
}

cl_context create_context(const cl_context_properties* /*properties*/, cl_uint /*count*/,
                          const cl_device_id* devices,
                          void (* /*notify*/)(const char*, const void*, size_t, void*),
                          void* /*user*/, cl_int* error) {
  const Json& gpu = *object(devices[0]).gpu;
  std::ofstream(fake::host()["context_log"].get<std::string>(), std::ios::app)
      << gpu["uuid"].get<std::string>() << ' '
      << (*object(devices[0]).platform)["name"].get<std::string>() << '\n';
  if (gpu["exclusive"]) {
    *error = CL_INVALID_DEVICE;
    return nullptr;
  }
  void* pocl = dlopen("libpocl.so.2", RTLD_NOW);
  const auto address =
      reinterpret_cast<void* (*)(const char*)>(dlsym(pocl, "clGetExtensionFunctionAddress"));
  cl_platform_id platform = nullptr;
  reinterpret_cast<clIcdGetPlatformIDsKHR_fn>(address("clIcdGetPlatformIDsKHR"))(1, &platform,
                                                                                 nullptr);
  cl_device_id device = nullptr;
  object(platform).table->clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr);
  return object(platform).table->clCreateContext(nullptr, 1, &device, nullptr, nullptr, error);
}

const cl_icd_dispatch* dispatch() {
  static const cl_icd_dispatch kTable = [] {
    cl_icd_dispatch table{};
    table.clGetPlatformInfo = platform_info;
    table.clGetDeviceIDs = list_devices;
    table.clGetDeviceInfo = device_info;
    table.clCreateContext = create_context;
    table.clRetainDevice = table.clReleaseDevice = [](cl_device_id) { return CL_SUCCESS; };
    return table;
  }();
  return &kTable;
}

cl_int list_platforms(cl_uint room, cl_platform_id* to, cl_uint* count) {
  const Json& platforms = fake::host()["platforms"];
  if (count != nullptr) *count = platforms.size();
  for (size_t i = 0; i < std::min<size_t>(room, platforms.size()); ++i) {
    to[i] = static_cast<cl_platform_id>(make_object(&platforms[i], nullptr));
  }
  return CL_SUCCESS;
}

}  // namespace

extern "C" void* clGetExtensionFunctionAddress(const char* func_name) {
  const std::string_view name = func_name;
  if (name == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(list_platforms);
  return name == "clGetPlatformInfo" ? reinterpret_cast<void*>(platform_info) : nullptr;
}

// Loads the driver and NVML at run time, so that the tools work where there is neither.
#include "tools/machine.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>

namespace snaptrace {
namespace {

// Never unloaded: the driver starts threads of its own. All of its functions and NVML's return 0 for success.
class Library {
 public:
  explicit Library(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {}
  explicit operator bool() const { return handle_ != nullptr; }

  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* function = handle_ ? dlsym(handle_, name) : nullptr;
    return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : -1;
  }

 private:
  void* handle_;
};

using Text = std::array<char, 256>;
constexpr int kTextRoom = Text().size() - 1;

Device probe_device(const Library& cuda, int index) {
  int handle = 0;
  Text name{};
  std::array<char, 16> uuid{};
  size_t capacity = 0;
  cuda.call("cuDeviceGet", &handle, index);
  cuda.call("cuDeviceGetName", name.data(), kTextRoom, handle);
  cuda.call("cuDeviceGetUuid_v2", uuid.data(), handle);
  cuda.call("cuDeviceTotalMem_v2", &capacity, handle);
  return {static_cast<uint32_t>(index), name.data(), {uuid.data(), uuid.size()}, {capacity}};
}

void probe_cuda(Machine& machine) {
  const Library cuda("libcuda.so.1");
  if (!cuda) {
    machine.cuda_problem = dlerror();
    return;
  }
  if (int version = 0; cuda.call("cuDriverGetVersion", &version) == 0) machine.cuda_version = version;
  if (const int error = cuda.call("cuInit", 0U); error != 0) {
    const char* name = nullptr;
    cuda.call("cuGetErrorName", error, &name);
    machine.cuda_problem = fmt::format("cuInit failed: {}", name ? name : std::to_string(error));
    return;
  }
  int count = 0;
  cuda.call("cuDeviceGetCount", &count);
  for (int index = 0; index < count; ++index) machine.devices.push_back({probe_device(cuda, index)});
}

void probe_nvml(Machine& machine) {
  const Library nvml("libnvidia-ml.so.1");
  if (nvml.call("nvmlInit_v2") != 0) return;
  if (Text version{}; nvml.call("nvmlSystemGetDriverVersion", version.data(), unsigned{kTextRoom}) == 0) {
    machine.driver_version = version.data();
  }
  // By UUID, since NVML's numbering takes no notice of CUDA_VISIBLE_DEVICES.
  for (MachineDevice& entry : machine.devices) {
    void* handle = nullptr;
    struct {
      uint64_t total, free, used;
    } memory{};
    if (nvml.call("nvmlDeviceGetHandleByUUID", uuid_text(entry.device.uuid).c_str(), &handle) == 0 &&
        nvml.call("nvmlDeviceGetMemoryInfo", handle, &memory) == 0) {
      entry.used = Bytes{memory.used};
    }
  }
  nvml.call("nvmlShutdown");
}

}  // namespace

Machine probe_machine() {
  Machine machine;
  probe_cuda(machine);
  probe_nvml(machine);
  return machine;
}

std::string uuid_text(std::string_view raw_uuid) {
  std::string text = "GPU";
  for (size_t i = 0; i < raw_uuid.size(); ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<uint8_t>(raw_uuid[i]));
  }
  return text;
}

}  // namespace snaptrace

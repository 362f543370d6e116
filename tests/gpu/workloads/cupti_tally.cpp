// Adds up the device allocations that CUPTI sees. Native, as CUPTI calls back on a thread of its own.
#include <dlfcn.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace {

constexpr int kMemoryActivity = 49;
constexpr int kAllocation = 1;
constexpr int kDeviceMemory = 3;
constexpr int kForcedFlush = 1;
constexpr size_t kBufferBytes = 1 << 20;

// How CUpti_ActivityMemory2 and its successors begin, so that any CUPTI from 11.2 on will do.
struct Record {
  int kind;
  int operation;
  int memory_kind;
  uint32_t correlation;
  uint64_t address;
  uint64_t bytes;
};

void* cupti = nullptr;
std::atomic<uint64_t> allocated{0};

template <typename... Arguments>
int call(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(cupti, name));
  return function != nullptr ? function(arguments...) : -1;
}

void give_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(std::calloc(1, kBufferBytes));
  *bytes = kBufferBytes;
  *most_records = 0;
}

void take_buffer(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/, size_t used) {
  for (Record* record = nullptr; call("cuptiActivityGetNextRecord", buffer, used, &record) == 0;) {
    if (record->kind == kMemoryActivity && record->operation == kAllocation &&
        record->memory_kind == kDeviceMemory) {
      allocated += record->bytes;
    }
  }
  std::free(buffer);
}

}  // namespace

// `library` is CUPTI's dlopen handle. Returns CUPTI's status.
extern "C" int tally_start(void* library) {
  cupti = library;
  const int status = call("cuptiActivityRegisterCallbacks", give_buffer, take_buffer);
  return status != 0 ? status : call("cuptiActivityEnable", kMemoryActivity);
}

extern "C" uint64_t tally_stop() {
  call("cuptiActivityFlushAll", kForcedFlush);
  call("cuptiActivityDisable", kMemoryActivity);
  return allocated;
}

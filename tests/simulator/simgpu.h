// What the simulated driver exports beyond CUDA's own interface.
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// The ledger as JSON. The text is valid until the calling thread asks again.
const char* simgpu_ledger_json(void);

// What this process holds on a device, by NVML's index. Returns 0 if it has no context there.
int simgpu_device_usage(int physical_index, size_t* bytes);

#ifdef __cplusplus
}
#endif

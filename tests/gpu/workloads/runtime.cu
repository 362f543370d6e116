// Runs one scenario on CUDA's runtime, `runtime SCENARIO`, and prints what CUDA said as a JSON object.
#include <cuda.h>
#include <cuda_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

// Leaves `line` naming the call, for the checks to compare with the trace.
#define MEASURED(call) (line = __LINE__, CHECK(call))
#define CHECK(call) check(static_cast<int>(call), #call)

namespace {

constexpr size_t kBytes = size_t{256} << 20;
constexpr int kNotRun = 77;

int line = 0;

void check(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "error %d (%s) from %s\n", status, cudaGetErrorName(static_cast<cudaError_t>(status)),
               call);
  std::exit(status == cudaErrorInsufficientDriver || status == cudaErrorNotSupported ? kNotRun : 1);
}

void tell(const char* key, long long value) { std::printf(", \"%s\": %lld", key, value); }

__global__ void store(int* out, int value) {
  if (out != nullptr) *out = value;
}

long long free_bytes() {
  size_t free = 0;
  size_t total = 0;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<long long>(free);
}

template <typename Allocate, typename Free>
void one_block(Allocate allocate, Free free) {
  const long long before = free_bytes();
  void* block = nullptr;
  tell("bytes", allocate(&block));
  tell("taken", before - free_bytes());
  store<<<1, 1>>>(static_cast<int*>(block), 1);
  CHECK(cudaDeviceSynchronize());
  CHECK(free(block));
  CHECK(cudaDeviceSynchronize());
}

void linear() {
  one_block([](void** block) { return MEASURED(cudaMalloc(block, kBytes + 1)), kBytes + 1; }, cudaFree);
}

void pitched() {
  const auto allocate = [](void** block) {
    size_t pitch = 0;
    MEASURED(cudaMallocPitch(block, &pitch, 60001, 4096));
    return pitch * 4096;
  };
  one_block(allocate, cudaFree);
}

void pinned() {
  one_block([](void** block) { return MEASURED(cudaMallocHost(block, kBytes / 8)), kBytes / 8; },
            cudaFreeHost);
}

void managed() {
  one_block([](void** block) { return MEASURED(cudaMallocManaged(block, kBytes)), kBytes; }, cudaFree);
}

void stream_ordered() {
  one_block(
      [](void** block) { return MEASURED(cudaMallocAsync(block, kBytes, cudaStreamPerThread)), kBytes; },
      [](void* block) { return cudaFreeAsync(block, cudaStreamPerThread); });
}

void leak() {
  void* block = nullptr;
  MEASURED(cudaMalloc(&block, kBytes));
  tell("bytes", kBytes);
}

void out_of_memory() {
  size_t free = 0;
  size_t total = 0;
  void* block = nullptr;
  CHECK(cudaMemGetInfo(&free, &total));
  tell("bytes", 8 * total);
  tell("status", cudaMalloc(&block, 8 * total));
  tell("last_error", cudaGetLastError());
}

// Two blocks, since the one after the reset may take the address of the first and so hide it.
void reset() {
  void* block = nullptr;
  CHECK(cudaMalloc(&block, kBytes / 4));
  CHECK(cudaMalloc(&block, kBytes / 4));
  CHECK(cudaDeviceReset());
  MEASURED(cudaMalloc(&block, kBytes));
  CHECK(cudaFree(block));
  tell("bytes", kBytes);
}

template <typename Function>
Function* entry_point(const char* name, bool by_version) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  if (by_version) CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
#endif
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  if (function == nullptr) CHECK(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
  if (function == nullptr) check(cudaErrorSymbolNotFound, name);
  return reinterpret_cast<Function*>(function);
}

// As NCCL and PyTorch's expandable segments allocate.
template <bool kByVersion>
void through_entry_points() {
  const auto create = entry_point<decltype(cuMemCreate)>("cuMemCreate", kByVersion);
  const auto release = entry_point<decltype(cuMemRelease)>("cuMemRelease", kByVersion);
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle = 0;
  const long long before = free_bytes();
  MEASURED(create(&handle, kBytes, &properties, 0));
  tell("bytes", kBytes);
  tell("taken", before - free_bytes());
  CHECK(release(handle));
}

// The process's first allocations fall inside the capture, so whatever the recorder asks CUDA does too.
void capture() {
  cudaStream_t stream = nullptr;
  void* scratch = nullptr;
  int* answer = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  MEASURED(cudaMallocAsync(&scratch, kBytes, stream));
  std::thread([&] {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    CHECK(cudaMalloc(&answer, sizeof *answer));
  }).join();
  store<<<1, 1, 0, stream>>>(static_cast<int*>(scratch), 42);
  CHECK(cudaMemcpyAsync(answer, scratch, sizeof *answer, cudaMemcpyDeviceToDevice, stream));
  usleep(300'000);  // Long enough for the recorder's own thread to wake.
  CHECK(cudaFreeAsync(scratch, stream));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t launchable = nullptr;
  int result = 0;
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&launchable, graph, 0));
  for (int i = 0; i < 2; ++i) CHECK(cudaGraphLaunch(launchable, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaMemcpy(&result, answer, sizeof result, cudaMemcpyDeviceToHost));
  tell("bytes", kBytes);
  tell("result", result);
}

constexpr struct {
  const char* name;
  void (*run)();
} kScenarios[] = {
    {"linear", linear},
    {"pitched", pitched},
    {"pinned", pinned},
    {"managed", managed},
    {"stream_ordered", stream_ordered},
    {"leak", leak},
    {"out_of_memory", out_of_memory},
    {"reset", reset},
    {"entry_point", through_entry_points<false>},
    {"entry_point_by_version", through_entry_points<true>},
    {"capture", capture},
};

}  // namespace

int main(int argc, char** argv) {
  for (const auto& scenario : kScenarios) {
    if (argc != 2 || std::strcmp(argv[1], scenario.name) != 0) continue;
    // The context and the kernel take memory too: load both before anything is measured.
    CHECK(cudaSetDevice(0));
    store<<<1, 1>>>(nullptr, 0);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    std::printf("{\"pid\": %d", getpid());
    scenario.run();
    tell("line", line);
    std::puts("}");
    return 0;
  }
  std::fputs("usage: runtime SCENARIO\n", stderr);
  return 2;
}

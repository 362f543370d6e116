// The memory side of a language-model server, with a leak to find: scripts/demo traces it.
// It uses CUDA's driver API and launches no kernels, so it builds without nvcc and runs on any driver.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

namespace {

constexpr size_t kLayers = 12;
constexpr size_t kWidth = 768;
constexpr size_t kHeads = 12;
constexpr size_t kVocabulary = 50257;
constexpr size_t kHalf = 2;
constexpr size_t kLayerBytes = 12 * kWidth * kWidth * kHalf;
constexpr size_t kBatch = 8;
constexpr int kRequests = 40;

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "unknown error";
  cuGetErrorName(result, &name);
  std::fprintf(stderr, "serve: %s\n", name);
  std::exit(1);
}

struct Model {
  CUdeviceptr embedding = 0;
  std::vector<CUdeviceptr> layers = std::vector<CUdeviceptr>(kLayers);
};

struct Request {
  size_t tokens;
  bool cancelled;
  CUdeviceptr kv_cache = 0;
};

Model load_model() {
  Model model;
  void* staging = nullptr;
  check(cuMemAllocHost(&staging, kLayerBytes));
  check(cuMemAlloc(&model.embedding, kVocabulary * kWidth * kHalf));
  for (CUdeviceptr& weights : model.layers) {
    check(cuMemAlloc(&weights, kLayerBytes));
    check(cuMemcpyHtoD(weights, staging, kLayerBytes));
  }
  check(cuMemFreeHost(staging));
  return model;
}

void unload(const Model& model) {
  for (const CUdeviceptr weights : model.layers) check(cuMemFree(weights));
  check(cuMemFree(model.embedding));
}

void prefill(Request& request) {
  const size_t tokens = request.tokens;
  CUdeviceptr scores = 0;
  check(cuMemAlloc(&request.kv_cache, 2 * kLayers * tokens * kWidth * kHalf));
  check(cuMemAlloc(&scores, kHeads * tokens * tokens * sizeof(float)));
  check(cuMemsetD32(scores, 0, kHeads * tokens * tokens));
  check(cuMemFree(scores));
}

void finish(const Request& request) {
  if (request.cancelled) return;  // The leak: this forgets the cache.
  check(cuMemFree(request.kv_cache));
}

}  // namespace

int main() {
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));

  const Model model = load_model();
  std::deque<Request> running;
  for (int i = 0; i < kRequests; ++i) {
    if (running.size() == kBatch) {
      finish(running.front());
      running.pop_front();
    }
    running.push_back({.tokens = size_t{256} << (i % 4), .cancelled = i % 13 == 5});
    prefill(running.back());
  }
  for (const Request& request : running) finish(request);
  unload(model);
  std::printf("served %d requests\n", kRequests);
}

// Times allocate-and-free pairs from stacks of a chosen depth and variety, with cudaMalloc or malloc.
// usage: pairs cuda|malloc PAIRS DEPTH STACKS THREADS [latency]
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

struct Job {
  bool cuda = false;
  size_t pairs = 0;
  int depth = 0;
  size_t stacks = 0;
  bool timed = false;
  std::vector<double> latencies;
};

double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

double cpu_nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

void one_pair(Job& job, size_t bytes) {
  const Clock::time_point start = job.timed ? Clock::now() : Clock::time_point();
  void* block = nullptr;
  if (job.cuda) {
    if (cudaMalloc(&block, bytes) != cudaSuccess || cudaFree(block) != cudaSuccess) std::abort();
  } else {
    block = std::malloc(bytes);
    asm volatile("" : : "r"(block) : "memory");
    std::free(block);
  }
  if (job.timed) job.latencies.push_back(nanoseconds_since(start));
}

// Each digit of the path picks one of these, so each path has a stack of its own.
constexpr size_t kBranches = 8;
void descend(Job& job, size_t path, int depth, size_t bytes);

template <size_t kBranch>
[[gnu::noinline]] void branch(Job& job, size_t path, int depth, size_t bytes) {
  descend(job, path, depth, bytes);
  asm volatile("" : : "r"(kBranch));
}

[[gnu::always_inline]] inline void descend(Job& job, size_t path, int depth, size_t bytes) {
  static constexpr auto kTable = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{branch<kIndex>...};
  }
  (std::make_index_sequence<kBranches>());
  if (depth == 0) return one_pair(job, bytes);
  // The stacks share their outer frames and part near the allocation, as a program's do.
  const bool inner = depth <= 6;
  kTable[inner ? path % kBranches : 0](job, inner ? path / kBranches : path, depth - 1, bytes);
}

void work(Job& job, double& cpu) {
  for (size_t i = 0; i < job.pairs; ++i) {
    const size_t path = i % job.stacks;
    descend(job, path, job.depth + static_cast<int>(path % 8), 256 * (1 + i % 61));
  }
  cpu = cpu_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) return 1;
  constexpr int kOwnFrames = 4;  // from the thread's start to work()
  const size_t threads = std::strtoul(argv[5], nullptr, 10);
  const size_t pairs = std::strtoul(argv[2], nullptr, 10);
  std::vector<Job> jobs(
      threads, {std::string_view(argv[1]) == "cuda", pairs / threads, std::atoi(argv[3]) - kOwnFrames,
                std::strtoul(argv[4], nullptr, 10), argc > 6});
  Job warm_up{jobs[0].cuda};
  one_pair(warm_up, 1);

  std::vector<double> cpu(threads);
  const double cpu_before = cpu_nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
  const Clock::time_point start = Clock::now();
  {
    std::vector<std::jthread> workers;
    for (size_t t = 0; t < threads; ++t) workers.emplace_back(work, std::ref(jobs[t]), std::ref(cpu[t]));
  }
  const double wall = nanoseconds_since(start);
  double other_cpu = cpu_nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
  for (const double own : cpu) other_cpu -= own;

  std::vector<double>& latencies = jobs[0].latencies;
  std::ranges::sort(latencies);
  std::printf(R"({"pair_ns": %.1f, "other_cpu_ns": %.1f, "tail_ns": %.0f})"
              "\n",
              wall / static_cast<double>(pairs), other_cpu / static_cast<double>(pairs),
              latencies.empty() ? 0 : latencies[latencies.size() * 999 / 1000]);
}

// Does what has broken other preloads. Each scenario checks for itself that it was not disturbed.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "tests/interpose/programs/program.h"

namespace {

void call(void* library, const char* name) { reinterpret_cast<void (*)()>(dlsym(library, name))(); }

// As on a kernel before 5.9.
void refuse_close_range() {
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 436, 0, 1),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(code), code};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

// Reuses every descriptor for files of its own, then allocates through code that has no unwind table.
void close_everything(char** arguments) {
  if (arguments[0]) refuse_close_range();
  allocate_and_free(1);
  for (int fd = 3; fd < 1024; ++fd) close(fd);
  std::vector<int> files;
  for (int fd = 3; fd < 1000; ++fd) {
    files.push_back(memfd_create("mine", 0));
    EXPECT(pwrite(files.back(), "mine", 4, 0) == 4);
  }
  const unsigned char code[] = {0x55, 0xFF, 0xD7, 0x5D, 0xC3};  // push rbp; call rdi; pop rbp; ret
  void* page =
      mmap(nullptr, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(page, code, sizeof code);
  reinterpret_cast<void (*)(void (*)())>(page)([] { allocate_and_free(2); });
  // More than the ring holds, so the flusher has certainly written.
  for (int i = 0; i < 100'000; ++i) allocate_and_free(3);
  for (const int fd : files) {
    char text[8] = {};
    EXPECT(read(fd, text, sizeof text) == 4 && std::strcmp(text, "mine") == 0);
  }
}

// The recorder's threads must not hold the other end open.
void close_a_pipe(char**) {
  int ends[2];
  EXPECT(pipe(ends) == 0);
  allocate_and_free(1);
  close(ends[1]);
  char byte = 0;
  EXPECT(read(ends[0], &byte, 1) == 0);
}

void change_directory(char**) {
  EXPECT(chdir("/") == 0);
  allocate_and_free(1);
}

// The signal is blocked only after the recorder's threads exist, so they did not inherit that.
void wait_for_signal(char**) {
  allocate_and_free(1);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  kill(getpid(), SIGTERM);
  int number = 0;
  EXPECT(sigwait(&set, &number) == 0 && number == SIGTERM);
}

void keep_errno_and_dlerror(char**) {
  cudaFree(nullptr);
  for (int i = 0; i < 100'000; ++i) {
    errno = EDOM;
    allocate_and_free(1);
    EXPECT(errno == EDOM);
  }
  EXPECT(dlsym(RTLD_DEFAULT, "no_such_symbol") == nullptr);
  allocate_and_free(2);
  EXPECT(dlerror() != nullptr);
}

void on_a_small_stack(char**) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  EXPECT(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
  EXPECT(dlopen("libcuda.so.1", RTLD_NOW) != nullptr);
  pthread_t thread{};
  EXPECT(pthread_create(
             &thread, &attributes, [](void*) { return allocate(1); }, nullptr) == 0);
  pthread_join(thread, nullptr);
}

void exit_main_thread(char**) {
  std::printf("still in the buffer");
  std::atexit([] { allocate_and_free(2); });
  std::thread([] { allocate_and_free(1); }).detach();
  allocate_and_free(1);
  pthread_exit(nullptr);
}

void allocate_while_exiting(char** arguments) {
  setenv("PLUGIN_HOLDS", "1", 1);
  EXPECT(dlopen(arguments[0], RTLD_NOW) != nullptr);
  static void* block = allocate(1);
  std::atexit([] { cudaFree(block); });
  pthread_key_t key{};
  pthread_key_create(&key, [](void*) { allocate_and_free(2); });
  std::thread([&] { pthread_setspecific(key, allocate(3)); }).join();
}

// Two libraries take turns at one address, while another thread allocates from inside the loader.
void load_in_a_storm(char** libraries) {
  std::atomic<bool> stop = false;
  const std::jthread walker([&] {
    const auto visit = [](dl_phdr_info*, size_t, void*) {
      allocate_and_free(1);
      return 1;
    };
    for (allocate_and_free(1); !stop; usleep(100)) dl_iterate_phdr(visit, nullptr);
  });
  for (int i = 0; i < 200; ++i) {
    void* library = dlopen(libraries[i % 2], RTLD_NOW);
    EXPECT(library != nullptr);
    call(library, "plugin_allocate");
    dlclose(library);
  }
  stop = true;
}

void load_many(char** libraries) {
  for (; *libraries; ++libraries) {
    void* library = dlopen(*libraries, RTLD_NOW);
    EXPECT(library != nullptr);
    std::thread(call, library, "plugin_allocate").join();
  }
}

// The driver is loaded first, as the runtime itself could not do that on the constructor's thread.
void constructor_waits_for_thread(char** arguments) {
  int count = 0;
  EXPECT(cudaGetDeviceCount(&count) == cudaSuccess);
  setenv("PLUGIN_THREAD", "1", 1);
  load_many(arguments);
}

void look_up_on_threads(char**) {
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int i = 0; i < 1000; ++i) {
        EXPECT(dlsym(RTLD_NEXT, "getpid") == reinterpret_cast<void*>(getpid));
        EXPECT(reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "cudnnChained"))() == 11);
      }
    });
  }
}

}  // namespace

int main(int, char** argv) {
  return run_scenario(argv, {{"close-everything", close_everything},
                             {"close-a-pipe", close_a_pipe},
                             {"chdir", change_directory},
                             {"sigwait", wait_for_signal},
                             {"errno", keep_errno_and_dlerror},
                             {"small-stack", on_a_small_stack},
                             {"exit-main-thread", exit_main_thread},
                             {"while-exiting", allocate_while_exiting},
                             {"storm", load_in_a_storm},
                             {"load-many", load_many},
                             {"constructor-thread", constructor_waits_for_thread},
                             {"look-up", look_up_on_threads}});
}

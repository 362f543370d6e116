// A C program, as Python is, that runs a plug-in's function on a thread. It brings no unwinder along.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static void* run(void* function) {
  ((void (*)(void))function)();
  return NULL;
}

int main(int argc, char** argv) {
  void* plugin = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!plugin) return 97;
  // The first allocation is on the main thread, which loads libunwind before the plug-in unwinds.
  run(dlsym(plugin, "plugin_allocate"));
  pthread_t thread;
  pthread_create(&thread, NULL, run, dlsym(plugin, argv[2]));
  pthread_join(thread, NULL);
  puts("joined");
  return 0;
}

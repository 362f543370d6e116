/* Annotations for snaptrace, in C89 or C++. There is nothing to link but libdl, and that only before
 * glibc 2.34. Without libsnaptrace.so preloaded, every call does nothing. All are thread-safe. */
#ifndef SNAPTRACE_H
#define SNAPTRACE_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SNAPTRACE_HOST (-1) /* in place of a device */

typedef struct snaptrace_pool snaptrace_pool;
typedef struct snaptrace_meter snaptrace_meter;

/* What one heap held when a meter was started and stopped, and the most in between. */
typedef struct snaptrace_usage {
  const char* heap;
  int device;
  uint64_t before, after, peak;
} snaptrace_usage;

/* The recorder's side of the functions below, and what bindings for other languages need besides.
 * Members are only ever added at the end; `size` tells how many there are. */
typedef struct snaptrace_api {
  size_t size;
  void (*region_begin)(const char* name);
  void (*region_end)(void);
  void (*mark)(const char* name);
  void (*pause)(void);
  void (*resume)(void);
  snaptrace_pool* (*pool_create)(const char* name, int device, const char* parent);
  void (*pool_allocated)(snaptrace_pool* pool, const void* block, size_t bytes);
  void (*pool_freed)(snaptrace_pool* pool, const void* block);
  void (*pool_failed)(snaptrace_pool* pool, size_t bytes);
  void (*pool_growing)(snaptrace_pool* pool);

  /* A meter watches every heap from its start to its stop, on all threads. Null if nothing is recorded. */
  snaptrace_meter* (*meter_start)(void);
  void (*meter_stop)(snaptrace_meter* meter);
  /* Fills in the index'th heap of a stopped meter and returns 1, or returns 0. May wait for the writer. */
  int (*meter_read)(snaptrace_meter* meter, size_t index, snaptrace_usage* usage);
  void (*meter_destroy)(snaptrace_meter* meter);

  /* Writes out all that has happened, and copies the trace's path. Returns 0 if it could not. */
  int (*flush)(char* path, size_t size);
  /* Stores source text that is in no file, under the name that its frames have. */
  void (*add_source)(const char* path, const char* text, size_t size);

  /* Like regions, but without events: they only say whose the calling thread's allocations are. */
  void (*module_begin)(const char* name);
  void (*module_end)(void);
  /* An event of a kind from 32 to 63, with text. docs/reference/trace-format.md lists those in use. */
  void (*annotate)(int kind, uint64_t address, const char* text);
  /* Like add_source, but the text is stored only if a recorded stack names it, and starts no trace. */
  void (*offer_source)(const char* path, const char* text, size_t size);
  /* module_end, and the annotations of that end and of an output, if not 0: foreign calls are dear. */
  void (*module_return)(const char* name, uint64_t output, const char* type);

  /* Records what keeps each live PyTorch tensor, and waits for that. */
  void (*find_keepers)(void);
} snaptrace_api;

#ifndef SNAPTRACE_RECORDER

#define SNAPTRACE_INLINE static __inline__ __attribute__((always_inline, unused))

/* Null unless the program is being traced. */
SNAPTRACE_INLINE const snaptrace_api* snaptrace_find(void) {
  static snaptrace_api absent;
  static const snaptrace_api* known;
  const snaptrace_api* api = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!api) {
    /* A null handle is RTLD_DEFAULT, which has a name only with _GNU_SOURCE. */
    api = (const snaptrace_api*)dlsym((void*)0, "snaptrace_api_table");
    if (!api) {
      dlerror();
      api = &absent;
    }
    __atomic_store_n(&known, api, __ATOMIC_RELAXED);
  }
  return api->size != 0 ? api : (const snaptrace_api*)0;
}

/* Regions nest, and belong to the calling thread. Its allocations are charged to the innermost. */
SNAPTRACE_INLINE void snaptrace_region_begin(const char* name) {
  if (snaptrace_find()) snaptrace_find()->region_begin(name);
}
SNAPTRACE_INLINE void snaptrace_region_end(void) {
  if (snaptrace_find()) snaptrace_find()->region_end();
}

/* Names this moment. */
SNAPTRACE_INLINE void snaptrace_mark(const char* name) {
  if (snaptrace_find()) snaptrace_find()->mark(name);
}

/* No thread's allocations are recorded until each pause has had its resume. Frees still are. */
SNAPTRACE_INLINE void snaptrace_pause(void) {
  if (snaptrace_find()) snaptrace_find()->pause();
}
SNAPTRACE_INLINE void snaptrace_resume(void) {
  if (snaptrace_find()) snaptrace_find()->resume();
}

/* A pool becomes a heap of its own. `parent` is the heap that it takes memory from, such as "device",
 * or null. The same name and device give the same pool, which is never destroyed. The result is null,
 * and may still be passed on, if nothing is being traced or the name is one of snaptrace's own. */
SNAPTRACE_INLINE snaptrace_pool* snaptrace_pool_create(const char* name, int device, const char* parent) {
  return snaptrace_find() ? snaptrace_find()->pool_create(name, device, parent) : (snaptrace_pool*)0;
}
/* Call this after handing a block out, and snaptrace_pool_freed before it can be handed out again. */
SNAPTRACE_INLINE void snaptrace_pool_allocated(snaptrace_pool* pool, const void* block, size_t bytes) {
  if (snaptrace_find()) snaptrace_find()->pool_allocated(pool, block, bytes);
}
SNAPTRACE_INLINE void snaptrace_pool_freed(snaptrace_pool* pool, const void* block) {
  if (snaptrace_find()) snaptrace_find()->pool_freed(pool, block);
}
/* The pool is out of memory. */
SNAPTRACE_INLINE void snaptrace_pool_failed(snaptrace_pool* pool, size_t bytes) {
  if (snaptrace_find()) snaptrace_find()->pool_failed(pool, bytes);
}
/* Until it is called with null, what this thread takes from the parent heap is the pool's reserve. */
SNAPTRACE_INLINE void snaptrace_pool_growing(snaptrace_pool* pool) {
  if (snaptrace_find()) snaptrace_find()->pool_growing(pool);
}

#endif /* SNAPTRACE_RECORDER */

#ifdef __cplusplus
}
#endif

#endif /* SNAPTRACE_H */

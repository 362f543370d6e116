// Starts python/snaptrace/_boot.py in the job's interpreter, and tells it when a module has been imported.
//
// Neither needs PYTHONPATH, a finder or a loader. Each import ends by dropping a weak reference to its lock,
// and we stand in front of the destructor of weak references.
#pragma once

#include "interpose/stacks/python_api.h"

namespace snaptrace::boot {

// Does nothing without a supported interpreter, which need not have started. Call it with no lock held.
void await_imports();

// Whether a supported interpreter is running. If so, imports are awaited from now on. Call it with no lock
// held.
bool is_possible();

// Calls one of that file's functions, having run the file if need be. Hold the GIL. False if it failed.
bool call(const char* function);

// Has the file's on_import() called while any of the dict's keys is in sys.modules.
void watch_imports(Object waiting);

// The functions that the file and its helpers call, as a module.
Object make_native_module();

}  // namespace snaptrace::boot

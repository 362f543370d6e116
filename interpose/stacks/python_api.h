// The functions of CPython that the recorder calls, found at run time, since it links no libpython.
#pragma once

#include <sys/types.h>

#include <cstddef>

#include "interpose/stacks/python_layout.h"

namespace snaptrace {

// A PyObject*.
using Object = const char*;

// A PyMethodDef.
struct NativeFunction {
  static constexpr int kArguments = 1;  // METH_VARARGS: `call` gets a tuple
  static constexpr int kOneArgument = 8;

  const char* name;
  Object (*call)(Object self, Object arguments);
  int flags = kArguments;
  const char* documentation = nullptr;
};

// Its name here, its name in CPython, and its type.
#define SNAPTRACE_PYTHON_FUNCTIONS(X)                                                    \
  /* These only read, and so the inspector may call them. */                             \
  X(dict_next, PyDict_Next, int(Object, ssize_t*, Object*, Object*))                     \
  X(as_integer, PyLong_AsLongLongAndOverflow, long long(Object, int*))                   \
  X(function_closure, PyFunction_GetClosure, Object(Object))                             \
  X(function_code, PyFunction_GetCode, Object(Object))                                   \
  X(function_defaults, PyFunction_GetDefaults, Object(Object))                           \
  X(function_globals, PyFunction_GetGlobals, Object(Object))                             \
  X(function_keyword_defaults, PyFunction_GetKwDefaults, Object(Object))                 \
  X(main_interpreter, PyInterpreterState_Main, char*())                                  \
  X(first_thread, PyInterpreterState_ThreadHead, const char*(const char*))               \
  X(next_thread, PyThreadState_Next, const char*(const char*))                           \
  X(modules, PyImport_GetModuleDict, Object())                                           \
  /* These are for the thread that holds the GIL, or takes it. */                        \
  X(is_initialized, Py_IsInitialized, int())                                             \
  X(take_gil, PyGILState_Ensure, int())                                                  \
  X(give_gil_back, PyGILState_Release, void(int))                                        \
  X(suspend, PyEval_SaveThread, void*())                                                 \
  X(resume, PyEval_RestoreThread, void(void*))                                           \
  X(retain, Py_IncRef, void(Object))                                                     \
  X(release, Py_DecRef, void(Object))                                                    \
  X(new_function, PyCFunction_NewEx, Object(const NativeFunction*, Object, Object))      \
  X(new_module, PyModule_New, Object(const char*))                                       \
  X(new_weak_reference, PyWeakref_NewRef, Object(Object, Object))                        \
  X(build, Py_BuildValue, Object(const char*, ...))                                      \
  X(decode_path, PyUnicode_DecodeFSDefault, Object(const char*))                         \
  X(parse, PyArg_ParseTuple, int(Object, const char*, ...))                              \
  X(namespace_of, PyModule_GetDict, Object(Object))                                      \
  X(builtins, PyEval_GetBuiltins, Object())                                              \
  X(dict_get, PyDict_GetItem, Object(Object, Object))                                    \
  X(dict_get_named, PyDict_GetItemString, Object(Object, const char*))                   \
  X(dict_set_named, PyDict_SetItemString, int(Object, const char*, Object))              \
  X(compile, Py_CompileStringExFlags, Object(const char*, const char*, int, void*, int)) \
  X(evaluate, PyEval_EvalCode, Object(Object, Object, Object))                           \
  X(call, PyObject_CallObject, Object(Object, Object))                                   \
  X(fetch_error, PyErr_Fetch, void(Object*, Object*, Object*))                           \
  X(restore_error, PyErr_Restore, void(Object, Object, Object))                          \
  X(error_matches, PyErr_GivenExceptionMatches, int(Object, Object))                     \
  X(call_soon, Py_AddPendingCall, int(int (*)(void*), void*))

struct PythonApi {
  template <typename Function>
  using Pointer = Function*;

#define SNAPTRACE_MEMBER(member, symbol, type) Pointer<type> member = nullptr;
  SNAPTRACE_PYTHON_FUNCTIONS(SNAPTRACE_MEMBER)
#undef SNAPTRACE_MEMBER

  // The calling thread's state if it holds the GIL. Until 3.11, that of whichever thread does.
  const char* (*running_thread)() = nullptr;
  // Null where this version lacks them.
  void (*pause_tracing)(const char* thread) = nullptr;
  void (*resume_tracing)(const char* thread) = nullptr;
  void (*visit_objects)(int (*visit)(Object, void*), void* argument) = nullptr;

  PythonLayout layout{};
  Object none = nullptr;
  Object true_value = nullptr;
  const Object* recursion_error = nullptr;
  const Object* memory_error = nullptr;
  Object dict_type = nullptr;
  Object list_type = nullptr;
  Object tuple_type = nullptr;
  Object integer_type = nullptr;
};

// Written once, by bind_python_api().
inline constinit PythonApi py{};

// False if any is missing. Call it with no lock held, once Python::get() has found an interpreter.
bool bind_python_api();

// Whether the calling thread holds the main interpreter's GIL. PyGILState_Check always says yes once there
// are subinterpreters.
bool holds_gil();

}  // namespace snaptrace

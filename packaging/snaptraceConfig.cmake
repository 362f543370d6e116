# For find_package(snaptrace). snaptrace::snaptrace gives <snaptrace.h>; there is no library to link.
get_filename_component(snaptrace_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(snaptrace_PRELOAD "${snaptrace_PREFIX}/lib/libsnaptrace.so")
if(NOT TARGET snaptrace::snaptrace)
  add_library(snaptrace::snaptrace INTERFACE IMPORTED)
  set_target_properties(snaptrace::snaptrace PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${snaptrace_PREFIX}/include"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
endif()

# The programs of the hardware checks, in build/gpu: see docs/hardware.md.

snaptrace_pytest()
if(NOT NVCC)
  message(STATUS "No nvcc: the hardware checks are not built, and their test will fail")
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/gpu)
file(MAKE_DIRECTORY ${folder})

add_custom_command(OUTPUT runtime.o
  COMMAND ${NVCC} -std=c++17 -g -arch=all-major -c ${CMAKE_CURRENT_SOURCE_DIR}/workloads/runtime.cu -o runtime.o
  DEPENDS workloads/runtime.cu)
add_custom_target(gpu_runtime_object DEPENDS runtime.o)

# Unused parts of libstdc++ would ask for a newer glibc than the recorder does.
function(gpu_program name)
  add_custom_command(OUTPUT ${folder}/${name}
    COMMAND ${NVCC} runtime.o -o ${folder}/${name} ${ARGN} -ldl -lpthread
            -Xcompiler=-static-libstdc++,-static-libgcc -Xlinker=--gc-sections
    DEPENDS runtime.o gpu_runtime_object sim_cudart_static VERBATIM)
endfunction()

gpu_program(runtime-static)
gpu_program(runtime-shared -cudart=shared)
# NVIDIA's static runtime cannot start on the simulator, so there this one stands in for runtime-static.
gpu_program(runtime-simulated -cudart=none $<TARGET_FILE:sim_cudart_static>)

# The GPU machine may have no toolkit, so the shared runtime travels with the program.
file(REAL_PATH ${NVCC} nvcc_file)
cmake_path(GET nvcc_file PARENT_PATH nvcc_folder)
find_library(CUDART_SHARED libcudart.so.13 HINTS ${nvcc_folder}/../lib64 ${nvcc_folder}/../lib)
if(CUDART_SHARED)
  configure_file(${CUDART_SHARED} ${folder}/libcudart.so.13 COPYONLY)
endif()

add_library(cupti_tally MODULE workloads/cupti_tally.cpp)
target_link_libraries(cupti_tally PRIVATE cuda_headers ${CMAKE_DL_LIBS})
target_link_options(cupti_tally PRIVATE LINKER:--as-needed)
set_target_properties(cupti_tally PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})

add_custom_target(gpu_programs ALL
  DEPENDS ${folder}/runtime-static ${folder}/runtime-shared ${folder}/runtime-simulated cupti_tally)

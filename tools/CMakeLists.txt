set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(tools_common STATIC command.cpp inputs.cpp progress.cpp terminal.cpp text.cpp)
target_link_libraries(tools_common PUBLIC proto Threads::Threads PRIVATE CLI11::CLI11)
# It runs once, and optimising CLI11 would be the slowest step of the build.
set_source_files_properties(command.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS SNAPTRACE_VERSION="${PROJECT_VERSION}")

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/symbolize_main.cpp)
  add_executable(snaptrace-symbolize symbolize_main.cpp)
  target_link_libraries(snaptrace-symbolize PRIVATE tools_common symbolizer)
endif()

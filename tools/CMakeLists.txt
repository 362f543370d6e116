set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(tools_common STATIC command.cpp inputs.cpp parallel.cpp progress.cpp terminal.cpp text.cpp)
target_link_libraries(tools_common PUBLIC proto Threads::Threads PRIVATE CLI11::CLI11)
# It runs once, and optimising CLI11 would be the slowest step of the build.
set_source_files_properties(command.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS SNAPTRACE_VERSION="${PROJECT_VERSION}")

# Turns analyses into text and JSON.
add_library(tools_output STATIC
  asked.cpp describe.cpp describe_findings.cpp describe_json.cpp describe_tensors.cpp json.cpp options.cpp)
target_link_libraries(tools_output PUBLIC tools_common analysis PRIVATE nlohmann_json::nlohmann_json)

# Each NAME_command.cpp, here or in a folder, is a command.
file(GLOB_RECURSE commands CONFIGURE_DEPENDS *_command.cpp)
list(TRANSFORM commands REPLACE ".*/(.*)_command.cpp" "X(\\1)" OUTPUT_VARIABLE names)
list(SORT names)
list(JOIN names " " names)
file(CONFIGURE OUTPUT commands.inc CONTENT "${names}\n")
add_executable(snaptrace main.cpp batch.cpp listing.cpp store.cpp ${commands})
set_source_files_properties(main.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(snaptrace PRIVATE tools_output symbolizer ${CMAKE_DL_LIBS})

# A larger command has a folder, whose CMakeLists.txt adds its sources and libraries to `snaptrace`.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

add_executable(snaptrace-symbolize symbolize_main.cpp store.cpp)
target_link_libraries(snaptrace-symbolize PRIVATE tools_output symbolizer)

# Links against the simulator's libcuda.so.1 for its names only: with no RPATH, it runs on the real driver.
add_executable(serve serve.cpp)
target_compile_options(serve PRIVATE -g)
target_link_libraries(serve PRIVATE sim_cuda)
set_target_properties(serve PROPERTIES SKIP_BUILD_RPATH ON)

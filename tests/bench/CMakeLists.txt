add_executable(pairs pairs.cpp)
target_compile_options(pairs PRIVATE -g)
target_link_libraries(pairs PRIVATE cuda_headers sim_cudart Threads::Threads)

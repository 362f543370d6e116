add_library(symbolizer STATIC atomic_file.cpp symbolizer.cpp write_trace.cpp)
target_link_libraries(symbolizer PUBLIC proto PRIVATE ${DW_LIBRARY} ${ELF_LIBRARY})

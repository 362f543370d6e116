find_package(ZLIB REQUIRED)  # for the CRC in a debug link; libdw needs it already

add_library(symbolizer STATIC additions.cpp atomic_file.cpp binaries.cpp debug_info.cpp debuginfod.cpp
  elf_file.cpp sources.cpp symbol_table.cpp symbolizer.cpp write_trace.cpp)
target_link_libraries(symbolizer PUBLIC proto PRIVATE ${DW_LIBRARY} ${ELF_LIBRARY} ZLIB::ZLIB ${CMAKE_DL_LIBS})

target_sources(snaptrace PRIVATE table.cpp)

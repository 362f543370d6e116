target_sources(snaptrace PRIVATE dot.cpp)

target_sources(snaptrace PRIVATE machine.cpp)

target_sources(snaptrace PRIVATE changes.cpp)

target_sources(snaptrace PRIVATE excerpt.cpp)

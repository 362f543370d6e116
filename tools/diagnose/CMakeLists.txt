target_sources(snaptrace PRIVATE bundle.cpp)

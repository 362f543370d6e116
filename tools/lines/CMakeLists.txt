target_sources(snaptrace PRIVATE listing.cpp)

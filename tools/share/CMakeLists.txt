target_sources(snaptrace PRIVATE croc.cpp send.cpp)

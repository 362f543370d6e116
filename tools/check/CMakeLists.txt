target_sources(snaptrace PRIVATE budgets.cpp)

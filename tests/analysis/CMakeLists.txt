snaptrace_unit_test(analysis_test SOURCES frames_test.cpp replay_test.cpp trend_test.cpp LIBRARIES analysis)

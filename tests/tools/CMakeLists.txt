snaptrace_unit_test(text_test SOURCES text_test.cpp LIBRARIES tools_output)
snaptrace_pytest()

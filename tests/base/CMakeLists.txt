snaptrace_unit_test(secrets_test SOURCES secrets_test.cpp LIBRARIES base)

snaptrace_unit_test(ledger_test SOURCES ledger_test.cpp LIBRARIES proto)

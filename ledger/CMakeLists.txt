add_library(ledger STATIC gauge.cpp ledger.cpp)

add_library(ledger STATIC ledger.cpp)

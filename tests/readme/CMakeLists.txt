snaptrace_pytest()

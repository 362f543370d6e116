// Runs another program so that whoever started us cannot tell that we stand in between.
#pragma once

#include <string>
#include <vector>

namespace snaptrace {

// Runs it with our environment and streams, passes signals on until it ends, and returns its status as wait()
// gives it. Call it on the only thread. Throws StartError.
int run_child(std::vector<std::string> command);

// Returns the child's exit status, or dies of the signal that it died of.
int end_as(int wait_status);

}  // namespace snaptrace

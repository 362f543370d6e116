// Runs another program so that whoever started us cannot tell that we stand in between.
#pragma once

#include <string>
#include <vector>

namespace snaptrace {

struct ChildResult {
  int start_error = 0;  // the errno of exec, if it never started
  int status = 0;       // as wait() gives it
};

// Runs it with our environment and streams, and passes signals on until it ends. Call it on the only thread.
ChildResult run_child(std::vector<std::string> command);

// Returns the child's exit status, or dies of the signal that it died of.
int end_as(int wait_status);

}  // namespace snaptrace

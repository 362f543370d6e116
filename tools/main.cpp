// The snaptrace program: the list of its commands.
#include "tools/command.h"

// Each is made by NAME_command(), in tools/NAME_command.cpp.
#define SNAPTRACE_COMMANDS(X) X(run) X(report) X(info)

namespace snaptrace {
#define DECLARE(name) Command name##_command();
SNAPTRACE_COMMANDS(DECLARE)
}  // namespace snaptrace

int main(int argc, char** argv) {
#define MAKE(name) snaptrace::name##_command(),
  return snaptrace::commands_main("snaptrace", "Find what is using GPU memory, and which line asked for it",
                                  "snaptrace run -o traces -- python train.py\nsnaptrace report traces",
                                  {SNAPTRACE_COMMANDS(MAKE)}, argc, argv);
}

// Turns SIGINT, SIGTERM and SIGHUP into a request to stop, so that a command can end tidily.
#pragma once

namespace snaptrace {

// A script's background commands ignore SIGINT. One that runs until it is told to stop takes it all the same.
enum class IgnoredSigint { kStaysIgnored, kCaught };

// A signal that was ignored stays so, as under nohup. One that is repeated after half a second is fatal.
void catch_interrupts(IgnoredSigint sigint = IgnoredSigint::kStaysIgnored);

// The signal that came, or zero.
int interrupt();

// Returns only in a container's first process, which cannot kill itself.
void die_of(int signal);

}  // namespace snaptrace

// Turns SIGINT, SIGTERM and SIGHUP into a request to stop, so that a command can end tidily.
#pragma once

namespace snaptrace {

// A second Ctrl-C has its usual effect. SIGHUP stays ignored under nohup.
void catch_interrupts();

// The signal that came, or zero.
int interrupt();

// Returns only in a container's first process, which cannot kill itself.
void die_of(int signal);

}  // namespace snaptrace

#!/bin/sh
# Starts a command of the bundle: on the machine's glibc, or on the bundled one if that is newer.
# The traced program inherits the environment, so these names must be ones that it does not have.
snaptrace_folder=$(dirname "$(readlink -f "$0")")/../libexec
snaptrace_program=$snaptrace_folder/@COMMAND@
snaptrace_built_on=@GLIBC_MINOR@
snaptrace_glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null || echo 0)

[ "${snaptrace_glibc##*.}" -ge "$snaptrace_built_on" ] && exec "$snaptrace_program" "$@"
exec "$snaptrace_folder/ld-linux-x86-64.so.2" \
  --library-path "$snaptrace_folder/glibc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$snaptrace_program" "$@"

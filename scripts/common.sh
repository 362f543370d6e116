# What the scripts share: the folders, messages and the build.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034  # for the scripts that source this
cache=$(realpath -m "${SNAPTRACE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/snaptrace}")
build=$(realpath -m "${SNAPTRACE_BUILD:-$root/build}")
if [[ -n ${SNAPTRACE_CACHE:-} ]]; then export SNAPTRACE_CACHE=$cache; fi

# The tests that another release of PyTorch has been known to break, as a pattern for ctest -R.
# shellcheck disable=SC2034
brief_torch_tests='^interpose/test_pytorch_(allocators|guest|reserved)|test_torch_tensors|test_late_start'

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# A script's help is the comment at its top.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

bad_usage() {
  say "unexpected argument: $1"
  usage >&2
  exit 1
}

if [[ ${1:-} == --help || ${1:-} == -h ]]; then
  usage
  exit 0
fi

# CMake reads these when it first meets a build folder. Paths inside the checkout become relative, so that
# every checkout, and the builds of the packages and the fuzzer, share one cache.
export CMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER-"env;CCACHE_DIR=$cache/ccache;CCACHE_BASEDIR=$root;ccache"}
export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER-$CMAKE_C_COMPILER_LAUNCHER}

# Builds the named targets, or everything.
build_targets() {
  CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S "$root" -B "$build" --log-level=WARNING \
    -DSNAPTRACE_BUILD_TESTS=ON ${SNAPTRACE_WERROR:+"-DSNAPTRACE_WERROR=$SNAPTRACE_WERROR"} >&2
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${1:+--target} "$@" >&2
}

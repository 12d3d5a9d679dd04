#!/bin/sh
# Usage: system-packages.sh xsimd|gtest|qemu|lint...
# Installs what is missing with apt-get, where that needs no password. Elsewhere CMake downloads
# xsimd and GoogleTest, and the tests under qemu are left out.

has_header() {
  for prefix in /usr /usr/local ${CONDA_PREFIX:-} $(echo "${CMAKE_PREFIX_PATH:-}" | tr : ' '); do
    [ -e "$prefix/include/$1" ] && return 0
  done
  return 1
}
has_program() { command -v "$1" >/dev/null; }

missing=
for need in "$@"; do
  case $need in
    xsimd) has_header xsimd/xsimd.hpp || missing="$missing libxsimd-dev" ;;
    gtest) has_header gmock/gmock.h || missing="$missing libgtest-dev libgmock-dev" ;;
    qemu) has_program qemu-x86_64 || missing="$missing qemu-user" ;;
    lint) for tool in clang-format clang-tidy; do
      has_program $tool || missing="$missing $tool"
    done ;;
  esac
done
[ -n "$missing" ] || exit 0

[ "$(id -u)" = 0 ] || sudo="sudo -n"
if has_program apt-get && $sudo true 2>/dev/null; then
  echo "Installing$missing"
  $sudo apt-get update -qq
  # shellcheck disable=SC2086
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing &&
    exit 0
fi
echo "Going on without the system packages$missing" >&2

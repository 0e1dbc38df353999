#!/bin/sh
# `uv pip install` at the pinned versions, for the Makefile and the Dockerfile.
# Unless GPU=yes, it takes PyTorch without CUDA, if that build's index can be reached.
set -eu

install() {
  "${UV:-uv}" pip install --compile-bytecode --constraints "$(dirname "$0")/constraints.txt" "$@"
}

if [ "${GPU:-no}" = yes ]; then
  install "$@"
elif ! install --torch-backend cpu "$@"; then
  echo "Trying PyPI's PyTorch, which is larger, in place of the build for CPUs." >&2
  install "$@"
fi

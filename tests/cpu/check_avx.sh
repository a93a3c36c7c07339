#!/usr/bin/env bash
# Usage: check_avx.sh LIBRARY
# The linker keeps one copy of an inline function. If a file built for AVX gave it one that other files use too, the
# program would crash on older processors, and on no machine that runs these tests.
set -euo pipefail

for set in avx2 avx512; do
  functions=$(nm --print-file-name --defined-only "$1" | grep -E ":$set\.cpp\.o:.* [TW] ")
  # Clang's helper only calls std::terminate.
  if grep -v -e "recfourier3cpu${#set}$set" -e __clang_call_terminate <<<"$functions"; then
    echo "those functions are built for $set, outside its namespace" >&2
    exit 1
  fi
done

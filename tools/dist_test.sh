#!/usr/bin/env bash
# Usage: tools/dist_test.sh CONFIG CHECKPOINT PROCESSES [arguments of tools/test.py]
exec "$(dirname "$0")/torchrun.sh" "$3" test "$1" "$2" "${@:4}"

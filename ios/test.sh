#!/usr/bin/env bash
# Tests the Swift package, its sample and the code of docs/ios.md against the host's build of the library.
#
# Usage: ios/test.sh [OPTION of swift test]...
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/../scripts/testing.sh"

build_test_inputs
guide_code ios.md swift >"$ROOT/ios/Tests/SerinTests/Guide.generated.swift"
swift_test=(swift test --package-path "$ROOT/ios" --scratch-path "$TARGET_DIR/ios/test" -Xswiftc -warnings-as-errors
  -Xlinker "-L$LIBRARIES" -Xlinker -rpath -Xlinker "$LIBRARIES" "$@")
has swift && exec "${swift_test[@]}"

# The checkout appears at the same path in the root. The mounts are private to this one command.
need_swift_root
# shellcheck disable=SC2016 # The inner shell expands these.
as_root unshare --mount --pid --fork env "SERIN_TEST_MODELS=$SERIN_TEST_MODELS" sh -ec '
  root=$1
  for folder in "$2" "$3"; do mkdir -p "$root$folder" && mount --bind "$folder" "$root$folder"; done
  mount -t proc proc "$root/proc"
  shift 3
  exec chroot "$root" "$@"' sh "$SWIFT_ROOT" "$ROOT" "$TARGET_DIR" "${swift_test[@]}"

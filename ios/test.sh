#!/usr/bin/env bash
# Tests the Swift package, its sample and the code of docs/ios.md against the host's build of the library.
#
# Usage: ios/test.sh [OPTION of swift test]...
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/../scripts/testing.sh"

# run_swift COMMAND...: without Swift on the machine, runs it in a Debian root that has the checkout at the same path.
run_swift() {
  if has swift; then
    "$@"
    return
  fi
  need_swift_root
  # The mounts are private to this one command.
  # shellcheck disable=SC2016 # The inner shell expands these.
  as_root unshare --mount --pid --fork env "SERIN_TEST_MODELS=$SERIN_TEST_MODELS" sh -ec '
    root=$1
    for folder in "$2" "$3"; do mkdir -p "$root$folder" && mount --bind "$folder" "$root$folder"; done
    mount -t proc proc "$root/proc"
    shift 3
    exec chroot "$root" "$@"' sh "$SWIFT_ROOT" "$ROOT" "$TARGET_DIR" "$@"
}

build_test_inputs
# The lite package has these files alone.
run_swift swiftc -typecheck -warnings-as-errors -I "$ROOT/ios/Sources/CSerin" "$ROOT"/ios/Sources/Serin/*.swift
guide_code ios.md swift >"$ROOT/ios/Tests/SerinTests/Guide.generated.swift"
run_swift swift test --package-path "$ROOT/ios" --scratch-path "$TARGET_DIR/ios/test" -Xswiftc -warnings-as-errors \
  -Xlinker "-L$LIBRARIES" -Xlinker -rpath -Xlinker "$LIBRARIES" "$@"

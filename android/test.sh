#!/usr/bin/env bash
# Tests the Java API on the host's virtual machine, with every JNI call checked.
#
# Usage: android/test.sh [TEST_CLASS]...
# With no class named, it runs them all, and then the Kotlin of the sample and of docs/android.md.
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/../scripts/testing.sh"
# shellcheck source=android/toolchain.sh
source "$ROOT/android/toolchain.sh"

OUT=$TARGET_DIR/android/test
JUNIT=${JUNIT_CLASSPATH:-/usr/share/java/junit4.jar}
[[ ${JUNIT_CLASSPATH:-} ]] || need_packages junit4

build_test_inputs
compile_java "$OUT/main"
classpath=$OUT/main:$OUT/tests:$JUNIT:$ANDROID_JAR
rm -rf "$OUT/tests"
javac -Xlint:all,-classfile,-path,-try -Werror -encoding UTF-8 -cp "$classpath" -d "$OUT/tests" \
  "$ROOT"/android/test/{android/media,dev/serin}/*.java

# The checks of JNI calls only warn of some faults.
run_checked() {
  java -Xcheck:jni -XX:TieredStopAtLevel=1 -ea --add-opens java.base/java.io=ALL-UNNAMED \
    "-Djava.library.path=$LIBRARIES" -cp "$classpath" "$@" 2>&1 | tee "$OUT/log"
  ! grep -qiE '^warning' "$OUT/log" || fail "the virtual machine warned of a misuse of JNI"
}

classes=("$@")
if ((!$#)); then
  for file in "$ROOT"/android/test/dev/serin/*Test.java; do classes+=("$(basename "$file" .java)"); done
fi
run_checked org.junit.runner.JUnitCore "${classes[@]/#/dev.serin.}"
((!$#)) || exit 0

need_kotlin
guide_code android.md kotlin >"$OUT/Guide.kt"
kotlinc -Werror -cp "$classpath" -include-runtime -d "$OUT/kotlin.jar" "$OUT/Guide.kt" "$ROOT"/android/test/*.kt \
  "$ROOT/android/sample/src"
classpath+=:$OUT/kotlin.jar
run_checked org.junit.runner.JUnitCore KotlinTest

#!/usr/bin/env bash
# Tests the Java API on the host's virtual machine, with every JNI call checked.
#
# Usage: android/test.sh [TEST_CLASS]...
# With no class named, it runs them all, then an app that ProGuard has shrunk by the AARs' rules, and then the Kotlin of
# the sample and of docs/android.md.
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
compile_java "$OUT/litert" serin-litert
classpath=$OUT/main:$OUT/litert:$OUT/tests:$JUNIT:$ANDROID_JAR
rm -rf "$OUT/tests"
guide_code android.md java >"$OUT/Guide.java"
javac -Xlint:all,-classfile,-path,-try -Werror -encoding UTF-8 -cp "$classpath" -d "$OUT/tests" \
  "$OUT/Guide.java" "$ROOT"/android/test/{.,android/media,dev/serin,org/tensorflow/lite}/*.java

# The checks of JNI calls only warn of some faults.
run_checked() {
  java -Xcheck:jni -XX:TieredStopAtLevel=1 -ea --add-opens java.base/java.io=ALL-UNNAMED \
    "-Djava.library.path=$LIBRARIES" -cp "$classpath" "$@" 2>&1 | tee "$OUT/log"
  ! grep -qiE '^warning' "$OUT/log" || fail "the virtual machine warned of a misuse of JNI"
}

# find_tests NAME: prints the full names of the test classes that match.
find_tests() { (cd "$OUT/tests" && find . -name "$1.class" | sed 's|^\./||; s|\.class$||; s|/|.|g' | sort); }

classes=()
for name in "${@:-*Test}"; do
  [[ $(find_tests "$name") ]] || fail "there is no test class $name"
  for class in $(find_tests "$name"); do classes+=("$class"); done
done
run_checked org.junit.runner.JUnitCore "${classes[@]}"
((!$#)) || exit 0

need_command proguard proguard-cli
rm -rf "$OUT/app" "$OUT/shrunk.jar"
javac -Xlint:all,-options,-classfile,-try -Werror -source 8 -target 8 -bootclasspath "$ANDROID_JAR" -cp "$OUT/litert" \
  -d "$OUT/app" "$ROOT/android/test/shrunk/App.java"
shrinker_rules serin-litert >"$OUT/rules.txt"
proguard -injars "$OUT/app:$OUT/litert" -libraryjars "$ANDROID_JAR" -outjars "$OUT/shrunk.jar" -dontnote \
  "@$OUT/rules.txt" -keep 'class App { public static void main(java.lang.String[]); }'
classpath=$OUT/shrunk.jar:$ANDROID_JAR run_checked App "$SERIN_TEST_MODELS"

need_kotlin
guide_code android.md kotlin >"$OUT/Guide.kt"
kotlinc -Werror -cp "$classpath" -include-runtime -d "$OUT/kotlin.jar" "$OUT/Guide.kt" "$ROOT"/android/test/*.kt \
  "$ROOT/android/sample/src"
classpath+=:$OUT/kotlin.jar
run_checked org.junit.runner.JUnitCore KotlinTest

#!/usr/bin/env bash
# Holds the C, Java and Python APIs to surface.txt, and runs the frozen clients.
#
# Usage: tests/compatibility/check.sh [--record]
# `--record` adds what is new to surface.txt. Nothing ever leaves it, and no file in frozen/ ever changes.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/testing.sh
source android/toolchain.sh
source scripts/python.sh
need_python numpy
export LC_ALL=C
HERE=tests/compatibility OUT=$TARGET_DIR/compatibility

# A line for each declaration, so a struct's line changes with its layout.
c_declarations() {
  cc -fpreprocessed -dD -E -P "$1" | perl -0ne '
    print "$1\n" while s/^(#define \w+ .*)//m;
    s/#ifdef __cplusplus.*?#endif|^#[^\n]*//gms;
    s/\s+/ /g;
    print "$1\n" while /((?:[^;{ ][^;{]*)(?:\{[^}]*\}[^;]*)?;)/g'
}

exported_symbols() { nm -D --defined-only "$1" | awk -v file="${1##*/}" '$3 !~ /^(Java|JNI)_/ { print file, $3 }'; }

# java_members FOLDER: of the public classes below it.
java_members() {
  find "$1" -name '*.class' -exec javap -protected -constants {} + | sed 's/java\.lang\.//g; s/dev\.serin\.//g' | awk '
    /\{$/ { is_public = $1 == "public"; match($0, /(class|interface) [^ <]+/); name = substr($0, RSTART, RLENGTH) }
    is_public && /\{$/ { print }
    is_public && /;$/ { $1 = $1; print name ": " $0 }'
}

build_test_inputs
stage_python_package
compile_java "$OUT/java"
compile_java "$OUT/litert" serin-litert
{
  c_declarations include/serin.h
  exported_symbols "$LIBRARIES/libserin.so"
  exported_symbols "$LIBRARIES/libtensorflowlite_c.so"
  java_members "$OUT/java"
  java_members "$OUT/litert/org" | sed 's/org\.tensorflow\.lite\./litert./g'
  python $HERE/python_names.py
} | sort -u >"$OUT/surface.txt"
[[ ${1:-} != --record ]] || sort -u -o $HERE/surface.txt $HERE/surface.txt "$OUT/surface.txt"
diff $HERE/surface.txt "$OUT/surface.txt" ||
  fail "a line with '<' is gone from the API, which breaks apps; add a line with '>' by running $0 --record"

(cd $HERE && sha256sum --quiet --check frozen.sha256) || fail "a frozen client was edited; add another instead"
cc -std=c99 -Wall -Wextra -Werror -Iinclude $HERE/frozen/client.c -L"$LIBRARIES" -Wl,-rpath,"$LIBRARIES" -lserin -o "$OUT/client"
"$OUT/client"
javac -Xlint:all,-classfile -Werror -cp "$OUT/java:$ANDROID_JAR" -d "$OUT/java" $HERE/frozen/Client.java
java -ea "-Djava.library.path=$LIBRARIES" -cp "$OUT/java:$ANDROID_JAR" Client

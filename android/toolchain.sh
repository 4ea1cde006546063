# shellcheck shell=bash
# Links libraries for Android: with the NDK where there is one, else with Debian's LLVM. Source it after
# scripts/toolchains.sh.

MIN_SDK=23
# shellcheck disable=SC2034 # For the scripts that source this one.
SERIN_EXPORTS=('serin_*' 'Java_*' JNI_OnLoad)

rust_triple() {
  case $1 in
    arm64-v8a) echo aarch64-linux-android ;;
    armeabi-v7a) echo armv7-linux-androideabi ;;
    x86_64) echo x86_64-linux-android ;;
    *) fail "unknown ABI '$1': choose from arm64-v8a, armeabi-v7a and x86_64" ;;
  esac
}

clang_triple() { echo "${1/#armv7-/armv7a-}$MIN_SDK"; }

# Prints the bin folder of the NDK's toolchain, or nothing.
ndk_bin() {
  local ndk=${ANDROID_NDK_HOME:-${ANDROID_NDK_ROOT:-}}
  if [[ -z $ndk && -d ${ANDROID_HOME:-/nonexistent}/ndk ]]; then
    ndk=$(printf '%s\n' "$ANDROID_HOME"/ndk/* | sort -V | tail -1)
  fi
  [[ $ndk ]] || return 0
  local bins=("$ndk"/toolchains/llvm/prebuilt/*/bin)
  [[ -d ${bins[0]} ]] || fail "$ndk is not an Android NDK: it has no toolchains/llvm/prebuilt"
  echo "${bins[0]}"
}

# Stands in for the NDK's sysroot. Empty libraries supply the system libraries' names, and the unwinder is compiled
# from Rust's sources against glibc's headers, where errno has another name than in Bionic.
make_sysroot() (
  local triple=$1 clang=(clang "--target=$(clang_triple "$1")") headers library
  case $triple in
    aarch64-*) need_packages libc6-dev-arm64-cross && headers=/usr/aarch64-linux-gnu/include ;;
    armv7-*) need_packages libc6-dev-armel-cross && headers=/usr/arm-linux-gnueabi/include ;;
    x86_64-*) need_packages libc6-dev && headers=/usr/include/x86_64-linux-gnu ;;
  esac
  local unwind
  unwind=$(rustc --print sysroot)/lib/rustlib/src/rust/src/llvm-project/libunwind

  mkdir -p "$TOOLS/sysroot-$triple"
  cd "$TOOLS/sysroot-$triple" || exit
  for library in c m dl log; do
    "${clang[@]}" -fuse-ld=lld -shared -nostdlib "-Wl,-soname,lib$library.so" -xc /dev/null -o "lib$library.so"
  done
  "${clang[@]}" -c -O2 -w -fPIC -funwind-tables -ffunction-sections -fno-exceptions -fno-rtti -fvisibility=hidden \
    -nostdinc++ -I"$unwind/include" -idirafter "$headers" -DNDEBUG -D__errno_location=__errno \
    -D_LIBUNWIND_{IS_NATIVE_ONLY,HIDE_SYMBOLS} \
    "$unwind"/src/{libunwind.cpp,Unwind-EHABI.cpp,UnwindLevel1{,-gcc-ext}.c,UnwindRegisters{Save,Restore}.S}
  llvm-ar rcs libunwind.a ./*.o
)

# need_android TRIPLE: puts the LLVM tools on PATH, and sets LINKER to the command that links for the triple.
need_android() {
  local triple=$1 bin
  need_rust_targets "$triple"
  [[ -d $(rustc --print sysroot)/lib/rustlib/src/rust ]] || rustup component add rust-src ||
    fail "install the source of Rust's standard library"
  bin=$(ndk_bin)
  if [[ $bin ]]; then
    export PATH=$bin:$PATH
    LINKER=("$bin/clang" "--target=$(clang_triple "$triple")" "-Wl,--no-undefined")
  else
    need_llvm
    once "sysroot-$triple" make_sysroot "$triple"
    LINKER=(clang "--target=$(clang_triple "$triple")" -fuse-ld=lld -nostdlib "-L$TOOLS/sysroot-$triple")
  fi
}

# build_android_archive PACKAGE TRIPLE ARGUMENT...
#
# A release build leaves out what only prints to stderr, which apps do not have: the standard library's backtraces, and
# the places of panics. That takes Cargo's unstable -Zbuild-std. Its crates share their copies of generic functions, and
# the engine's cold modules are optimised for size. No kernel is compiled differently.
#
# The standard library needs its feature `default` to detect the CPU's instructions.
build_android_archive() {
  if [[ ${SERIN_PROFILE:-release} != release ]]; then
    build_archive "$@"
    return
  fi
  local flags="${RUSTFLAGS:-} $SMALL_CODE -Zlocation-detail=none -Zuse-sync-unwind=yes -Zshare-generics=yes"
  # The NDK takes NEON for granted too.
  [[ $2 != armv7-* ]] || flags+=" $ARM32_NEON"
  RUSTC_WORKSPACE_WRAPPER=$ROOT/scripts/small-rustc.sh RUSTC_BOOTSTRAP=1 RUSTFLAGS=$flags \
    build_archive "$@" -Zbuild-std=std,panic_unwind -Zbuild-std-features=default,panic-unwind,optimize_for_size
}

# link_library ARCHIVE OUTPUT PATTERN...: makes a shared library that exports the symbols that match a pattern.
link_library() {
  local archive=$1 output=$2
  shift 2
  mkdir -p "$(dirname "$output")"
  echo "{ global: $(printf '%s; ' "$@")local: *; };" >"$output.exports"
  # Google Play requires 16 KB pages. Android reads packed relocations from API 23.
  "${LINKER[@]}" -shared -o "$output" "${@/#/-Wl,--undefined-glob=}" "$archive" -lunwind -llog -ldl -lm -lc \
    "-Wl,-soname,$(basename "$output"),--version-script,$output.exports" \
    -Wl,-z,max-page-size=16384,-z,relro,-z,now,--pack-dyn-relocs=android,--gc-sections,--icf=all,--build-id=sha1
  rm "$output.exports"
}

# check_library FILE: fails on what would otherwise show only on a phone.
check_library() {
  local imports unknown
  llvm-readelf -lW "$1" | awk '$1 == "LOAD" && $NF != "0x4000" { exit 1 }' || fail "$1 is not aligned to 16 KB pages"
  # The NDK's linker checks imports against the real system libraries.
  [[ $(ndk_bin) ]] && return
  imports=$(llvm-nm -Du "$1" | awk '$1 == "U" { print $2 }')
  [[ $imports ]] || fail "found no import in $1"
  unknown=$(grep -vxFf "$ROOT/android/system-symbols.txt" <<<"$imports" || true)
  [[ -z $unknown ]] || fail "$1 imports ${unknown//$'\n'/ }." \
    "Add each to android/system-symbols.txt once you have checked that Android API $MIN_SDK has it."
}

# java_sources PRODUCT: prints the files of an AAR's classes.
java_sources() {
  # Classes whose names start so belong to the Cargo features keras, language and pipeline, which only serin.aar has.
  local of_features='KerasLayer|Conversation|LanguageModel|StopReason|Answer|Finding|Frame|InstanceMask|Pipeline|Stage'
  case $1 in
    serin) printf '%s\n' "$ROOT"/android/main/dev/serin/*.java ;;
    serin-lite) java_sources serin | grep -vE "/($of_features)[A-Za-z]*\.java$" ;;
    serin-litert) java_sources serin-lite && find "$ROOT/android/litert" -name '*.java' ;;
  esac
}

# compile_java FOLDER [PRODUCT]: compiles against Android's classes, so that nothing is used that Android lacks.
compile_java() {
  local file files=()
  need_android_jar
  while read -r file; do files+=("$file"); done < <(java_sources "${2:-serin}")
  rm -rf "$1"
  javac -Xlint:all,-options,-classfile -Werror -encoding UTF-8 -source 8 -target 8 -bootclasspath "$ANDROID_JAR" \
    -d "$1" "${files[@]}"
}

# shrinker_rules PRODUCT: prints an AAR's rules for R8.
shrinker_rules() {
  cat "$ROOT/android/package/proguard.txt"
  [[ $1 != serin-litert ]] || cat "$ROOT/android/package/proguard-litert.txt"
}

# check_natives FOLDER LIBRARY: fails if a class declares a native method that the library lacks.
check_natives() {
  local declared missing
  declared=$(javap -private "$1"/dev/serin/*.class | awk '
    /\{$/ && match($0, /dev\.serin\.[A-Za-z]+/) { class = substr($0, RSTART, RLENGTH); gsub(/\./, "_", class) }
    / native / && match($0, /[A-Za-z]+\(/) { print "Java_" class "_" substr($0, RSTART, RLENGTH - 1) }')
  [[ $declared ]] || fail "found no native method in $1"
  missing=$(grep -vxFf <(llvm-nm -D --defined-only "$2" | awk '{ print $3 }') <<<"$declared" || true)
  [[ -z $missing ]] || fail "$2 lacks ${missing//$'\n'/ }"
}

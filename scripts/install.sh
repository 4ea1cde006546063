#!/usr/bin/env bash
# Installs Serin for C and C++ programs on Linux: both libraries, the headers, a pkg-config file and a CMake package.
#
# Usage: scripts/install.sh PREFIX [OPTION of cargo build]...
# DESTDIR stages the files under another root. SERIN_PROFILE chooses the Cargo profile.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/toolchains.sh"

[[ ${1:-} && $1 != -* ]] || fail "usage: $0 PREFIX [OPTION of cargo build]..."
[[ $(uname) == Linux ]] || fail "this script installs on Linux only"
prefix=${DESTDIR:-}$(realpath -m "$1")
shift
need_command cc gcc

version=$(serin_version)
# Releases only add to the C API, so the soname stays.
soname=libserin.so.0
system_libraries=(-lpthread -ldl -lm)

cargo_build "$@"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage"/{include,lib/{pkgconfig,cmake/Serin}}

# One object in which only the C API is global, so that Rust's runtime cannot clash with another library's.
mapfile -t api < <(nm -g --defined-only "$(built "")/libserin.so" -D | awk '$3 ~ /^serin_/ { print $3 }')
ld -r --gc-sections --force-group-allocation "${api[@]/#/--undefined=}" "$(built "")/libserin.a" -o "$stage/serin.o"
objcopy --strip-unneeded --remove-section='.llvm*' --wildcard --keep-global-symbol='serin_*' "$stage/serin.o"
ar rcs "$stage/lib/libserin.a" "$stage/serin.o"
cc -shared -s "$stage/serin.o" "-Wl,-soname,$soname,--no-undefined,-z,relro,-z,now" "${system_libraries[@]}" \
  -o "$stage/lib/libserin.so.$version"
ln -s "libserin.so.$version" "$stage/lib/$soname"
ln -s $soname "$stage/lib/libserin.so"

cp "$ROOT"/include/*.h "$ROOT"/bindings/cpp/include/*.hpp "$stage/include"
fill() { sed -e "s/@VERSION@/$version/" -e "s/@LIBRARIES@/${system_libraries[*]}/" "$ROOT/bindings/cpp/package/$1"; }
fill serin.pc >"$stage/lib/pkgconfig/serin.pc"
fill SerinConfig.cmake >"$stage/lib/cmake/Serin/SerinConfig.cmake"
fill SerinConfigVersion.cmake >"$stage/lib/cmake/Serin/SerinConfigVersion.cmake"

mkdir -p "$prefix"
# A running program keeps the library that it has mapped.
cp -R --remove-destination "$stage/include" "$stage/lib" "$prefix"
echo "Installed Serin $version in $prefix"

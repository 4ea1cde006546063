# shellcheck shell=bash
# Finds or installs the toolchains that the Android, iOS and Arm scripts need. Source it and call the `need_*`
# functions. What the machine already has is used as it is. Downloads go to $SERIN_TOOLS.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${SERIN_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/serin}
# shellcheck disable=SC2034 # For the caller.
TARGET_DIR=${CARGO_TARGET_DIR:-$ROOT/target}

# The Python module has one ABI for every version. PyO3 would otherwise look for a Python, and compile again whenever
# PATH changes.
export PYO3_NO_PYTHON=1

# The newest Rust for which conda-forge has the standard library of every target.
CROSS_RUST_VERSION=1.93.1
# Debian's LLVM, which stands in for the NDK's and Xcode's tools.
LLVM_VERSION=22
# Makes Arm libraries a seventh smaller. The kernels force their own inlining, and so keep their speed.
# Repeated instructions of cold code become a function only if that saves more than its 28 bytes of unwind tables.
# shellcheck disable=SC2034 # For the caller.
SMALL_CODE=$(printf -- '-Cllvm-args=%s ' -inline-threshold=15 -inlinehint-threshold=45 -align-all-functions=2 \
  -enable-epilogue-vectorization=false -outliner-benefit-threshold=32)
# Gives 32-bit Arm its NEON kernels. Their intrinsics are unstable, so this needs RUSTC_BOOTSTRAP=1.
# shellcheck disable=SC2034 # For the caller.
ARM32_NEON="-Ctarget-feature=+neon --cfg arm32_neon"

fail() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
  if [[ $(id -u) == 0 ]]; then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    fail "this needs root, and there is no sudo: $*"
  fi
}

serin_version() { sed -n 's/^version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml" | head -1; }

# built TRIPLE: the folder that Cargo fills for $SERIN_PROFILE. An empty triple means the host.
built() {
  local profile=${SERIN_PROFILE:-release}
  echo "$TARGET_DIR/${1:+$1/}${profile/#dev/debug}"
}

# cargo_build ARGUMENT...
cargo_build() { cargo build --manifest-path "$ROOT/Cargo.toml" --profile "${SERIN_PROFILE:-release}" "$@"; }

# build_archive PACKAGE TRIPLE ARGUMENT...: builds the static library alone, which needs no linker or SDK.
build_archive() {
  cargo rustc --manifest-path "$ROOT/Cargo.toml" --profile "${SERIN_PROFILE:-release}" --lib --crate-type staticlib \
    --package "$1" --target "$2" "${@:3}"
}

# alone LOCK COMMAND...: CI's lanes run side by side, and must not install into one place at once.
alone() {
  mkdir -p "$TOOLS/locks"
  {
    ! has flock || flock 9
    "${@:2}"
  } 9>"$TOOLS/locks/$1"
}

apt_update() {
  [[ ${apt_updated:-} ]] || alone apt as_root apt-get -qq update
  apt_updated=1
}

# need_packages NAME...: installs the Debian packages that are missing.
need_packages() {
  has apt-get || fail "install the equivalents of these Debian packages: $*"
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  apt_update
  alone apt as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install \
    --no-install-recommends "${missing[@]}" >/dev/null
}

# need_command COMMAND [PACKAGE]
need_command() { has "$1" || need_packages "${2:-$1}"; }

debian_mirror() {
  apt_update
  # shellcheck disable=SC2016 # apt expands the field, not the shell.
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# once FOLDER COMMAND...: runs the command to fill $TOOLS/FOLDER, unless an earlier run got to its end.
once() { alone "$1" fill_once "$@"; }

fill_once() {
  local folder=$TOOLS/$1
  shift
  [[ -e $folder/.complete ]] && return
  echo "Installing into $folder" >&2
  rm -rf "$folder"
  "$@"
  touch "$folder/.complete"
}

# need_conda FOLDER ARGUMENT...: installs conda-forge packages into $TOOLS/FOLDER.
need_conda() {
  local folder=$1
  shift
  [[ -e $TOOLS/$folder/.complete ]] || has micromamba || fail "install micromamba, which fetches: $*"
  once "$folder" micromamba create -y -q -p "$TOOLS/$folder" -c conda-forge "$@"
}

# unpack_debian FOLDER RELEASE ARCHITECTURE PACKAGE...: unpacks packages of another release or architecture into
# $TOOLS/FOLDER, and leaves the system's packages and sources alone.
unpack_debian() {
  local folder=$TOOLS/$1 release=$2 architecture=$3 package
  shift 3
  has apt-get || fail "this needs Debian, for its packages $*"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$folder/apt/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$folder/apt"
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$folder/apt/lists/partial"
  echo "deb $(debian_mirror) $release main" >"$folder/apt/sources.list"
  (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download "$@")
  for package in "$folder"/apt/*.deb; do dpkg-deb -x "$package" "$folder"; done
  rm -rf "$folder/apt"
}

rust_has_targets() {
  local target
  for target; do [[ -d $(rustc --print sysroot)/lib/rustlib/$target ]] || return 1; done
}

# need_rust_targets TRIPLE...: puts a Rust that can build for them first on PATH.
need_rust_targets() {
  rust_has_targets "$@" && return
  if [[ $(uname -sm) == "Linux x86_64" ]] && { [[ -d $TOOLS/rust ]] || has micromamba; }; then
    need_conda rust {rust,rust-src}=$CROSS_RUST_VERSION \
      rust-std-aarch64-{unknown-linux-gnu,linux-android,apple-ios}=$CROSS_RUST_VERSION
    # These four are published for Windows hosts only, but a standard library does not depend on the host.
    need_conda rust-std --platform win-64 --no-deps \
      rust-std-{x86_64-linux-android,armv7-linux-androideabi,aarch64-apple-ios-sim,x86_64-apple-ios}=$CROSS_RUST_VERSION
    ln -sfn "$TOOLS"/rust-std/Library/lib/rustlib/*/ "$TOOLS/rust/lib/rustlib/"
    if [[ $* =~ darwin|windows ]]; then
      need_conda rust-std-desktops --no-deps \
        rust-std-{{aarch64,x86_64}-apple-darwin,x86_64-pc-windows-msvc}=$CROSS_RUST_VERSION
      ln -sfn "$TOOLS"/rust-std-desktops/lib/rustlib/*/ "$TOOLS/rust/lib/rustlib/"
    fi
    export PATH=$TOOLS/rust/bin:$PATH
  elif has rustup; then
    rustup target add "$@"
  fi
  rust_has_targets "$@" || fail "install Rust's standard library for: $*"
}

# Lets Cargo build for aarch64-unknown-linux-gnu.
need_arm64_linux() {
  need_rust_targets aarch64-unknown-linux-gnu
  [[ $(uname -m) == aarch64 ]] && return
  has aarch64-linux-gnu-gcc || need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
}

# Lets Cargo run what it builds for aarch64-unknown-linux-gnu. QEMU_CPU chooses the processor.
need_qemu() {
  need_conda qemu qemu-execve-aarch64=10.2.2
  export QEMU_EXECVE=$TOOLS/qemu/bin/qemu-execve-aarch64 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$QEMU_EXECVE
}

# For QEMU_CPU: NEON alone; a small core; a big one with `sdot` and halves; `smmla`; and SME2 as Apple has it, with no NEON
# in streaming mode.
SME2_CPU=max,sme_fa64=off
# shellcheck disable=SC2034 # For the caller.
ARM_CPUS=(cortex-a53 cortex-a55 cortex-a76 cortex-a710 "$SME2_CPU,sme-default-vector-length=64")

# Puts clang, ld.lld and the llvm-* tools on PATH.
need_llvm() {
  need_packages {clang,lld,llvm}-$LLVM_VERSION
  export PATH=/usr/lib/llvm-$LLVM_VERSION/bin:$PATH
}

# Sets ANDROID_JAR to the platform's classes: the SDK's if there is one, else Debian's API 23.
need_android_jar() {
  need_command javac default-jdk-headless
  local platforms=("${ANDROID_HOME:-/nonexistent}"/platforms/*/android.jar)
  ANDROID_JAR=${platforms[0]}
  [[ -e $ANDROID_JAR ]] && return
  once android-jar unpack_debian android-jar bullseye amd64 libandroid-23-java
  ANDROID_JAR=$TOOLS/android-jar/usr/share/java/com.android.android-23.jar
}

# Puts kotlinc on PATH.
need_kotlin() {
  has kotlinc && return
  need_conda kotlin --no-deps kotlin=2.3.20
  export PATH=$TOOLS/kotlin/libexec/kotlin/bin:$PATH
}

install_swift_root() {
  need_command debootstrap
  as_root debootstrap --variant=minbase trixie "$TOOLS/swift" "$(debian_mirror)" >/dev/null
  as_root env DEBIAN_FRONTEND=noninteractive chroot "$TOOLS/swift" apt-get -qq -o Dpkg::Options::=--force-unsafe-io \
    install --no-install-recommends swiftlang swiftlang-dev g++ git >/dev/null
  as_root chroot "$TOOLS/swift" apt-get clean
  as_root chown "$(id -u)" "$TOOLS/swift"
}

# Sets SWIFT_ROOT to a Debian 13 root that has Swift, since Debian 12's is too old for `async`.
need_swift_root() {
  has apt-get || fail "install Swift 5.9 or later"
  once swift install_swift_root
  # shellcheck disable=SC2034 # For the caller.
  SWIFT_ROOT=$TOOLS/swift
}

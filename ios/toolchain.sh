# shellcheck shell=bash
# Makes XCFrameworks from Rust's static libraries, with or without Xcode. Source it after scripts/toolchains.sh.
#
# A platform is ios, ios-simulator or macos. An XCFramework has one slice for each, with all its architectures.

export IPHONEOS_DEPLOYMENT_TARGET=13.0 MACOSX_DEPLOYMENT_TARGET=10.15

rust_triples() {
  case $1 in
    ios) echo aarch64-apple-ios ;;
    ios-simulator) echo aarch64-apple-ios-sim x86_64-apple-ios ;;
    macos) echo aarch64-apple-darwin x86_64-apple-darwin ;;
    *) fail "unknown platform '$1': choose from ios, ios-simulator and macos" ;;
  esac
}

slice_name() {
  case $1 in
    ios) echo ios-arm64 ;;
    ios-simulator) echo ios-arm64_x86_64-simulator ;;
    macos) echo macos-arm64_x86_64 ;;
  esac
}

architecture() { if [[ $1 == aarch64-* ]]; then echo arm64; else echo x86_64; fi; }

clang_triple() {
  case $1 in
    aarch64-apple-ios) echo "arm64-apple-ios$IPHONEOS_DEPLOYMENT_TARGET" ;;
    *-darwin) echo "$(architecture "$1")-apple-macos$MACOSX_DEPLOYMENT_TARGET" ;;
    *) echo "$(architecture "$1")-apple-ios$IPHONEOS_DEPLOYMENT_TARGET-simulator" ;;
  esac
}

# need_apple PLATFORM...: puts Rust, clang and LLVM's tools on PATH, and sets LIPO.
need_apple() {
  local platform triples
  for platform; do
    triples=$(rust_triples "$platform")
    # shellcheck disable=SC2086 # A word for each triple.
    need_rust_targets $triples
  done
  if [[ $(uname) == Darwin ]]; then
    # Xcode has no objcopy.
    PATH=$(rustc --print target-libdir)/../bin:$PATH
    has llvm-objcopy || rustup component add llvm-tools || fail "install LLVM's nm, ar and objcopy"
    LIPO=lipo
  else
    need_llvm
    # shellcheck disable=SC2034 # For the caller.
    LIPO=llvm-lipo
  fi
}

# isolate_archive ARCHIVE OUTPUT MODULE API: copies a library so that it links beside any other one in Rust.
#
# Each has its own copy of Rust's runtime, under the same names. So every symbol but those that match the pattern API
# gets the module's name as a suffix, which demanglers accept.
isolate_archive() {
  local archive=$1 output=$2 module=$3 api=$4
  # The standard library's objects also hold bitcode, whose names the tools would read in place of the real ones.
  llvm-objcopy --remove-section=__LLVM,{__bitcode,__cmdline} "$archive" "$output"
  llvm-nm --defined-only --extern-only --just-symbol-name --quiet "$output" | sort -u |
    grep -vE "^(_($api).*|.*:|)\$" | sed "s/.*/& &.$module/" >"$output.names"
  llvm-objcopy --redefine-syms "$output.names" "$output"
  rm "$output.names"
}

# describe_xcframework FOLDER LIBRARY PLATFORM...: writes Info.plist. LIBRARY is an archive or a framework in each slice.
describe_xcframework() {
  local folder=$1 library=$2 platform triple
  shift 2
  {
    echo '<?xml version="1.0" encoding="UTF-8"?>'
    echo '<plist version="1.0"><dict>'
    echo '  <key>CFBundlePackageType</key><string>XFWK</string>'
    echo '  <key>XCFrameworkFormatVersion</key><string>1.0</string>'
    echo '  <key>AvailableLibraries</key><array>'
    for platform; do
      echo '    <dict>'
      echo "      <key>LibraryIdentifier</key><string>$(slice_name "$platform")</string>"
      echo "      <key>LibraryPath</key><string>$library</string>"
      [[ $library == *.framework ]] || echo '      <key>HeadersPath</key><string>Headers</string>'
      echo "      <key>SupportedPlatform</key><string>${platform%-simulator}</string>"
      [[ $platform != *-simulator ]] || echo '      <key>SupportedPlatformVariant</key><string>simulator</string>'
      echo '      <key>SupportedArchitectures</key><array>'
      for triple in $(rust_triples "$platform"); do echo "        <string>$(architecture "$triple")</string>"; done
      echo '      </array>'
      echo '    </dict>'
    done
    echo '  </array>'
    echo '</dict></plist>'
  } >"$folder/Info.plist"
}

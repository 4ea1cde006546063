#!/usr/bin/env bash
# Fuzzes with libFuzzer, guided by coverage, and fails if it finds a fault. docs/testing.md is the guide.
#
# Usage: scripts/fuzz.sh [--seconds N] [TARGET]...
#        scripts/fuzz.sh --replay FILE TARGET
# SANITIZER=address also checks each access to memory. SERIN_SEEDS chooses among the sources of fuzz/seeds.py.
set -euo pipefail
SERIN_PROFILE=${SERIN_PROFILE:-fuzz}
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/toolchains.sh"
# shellcheck source=scripts/python.sh
source "$ROOT/scripts/python.sh"

FOLDER=$TARGET_DIR/fuzzing
MOST_INPUT_BYTES=262144
# For a deadlock. The fuzzer itself notices work that ignores a cancel, by its CPU time.
MOST_INPUT_SECONDS=120

build_fuzzer() {
  local host flags=(-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table})
  need_command c++ g++
  if [[ ${SANITIZER:-} ]]; then
    flags+=("-Zsanitizer=$SANITIZER")
    export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$TARGET_DIR/$SANITIZER
  fi
  # Naming the target keeps the flags away from build scripts.
  host=$(rustc --print host-tuple)
  RUSTFLAGS=${flags[*]} cargo_build --quiet --target "$host" -p serin-fuzz --features libfuzzer
  FUZZER=$(TARGET_DIR=${CARGO_TARGET_DIR:-$TARGET_DIR} built "$host")/serin-fuzz
}

# Sets SEEDS to a folder of generated seeds, which is filled once for each choice of sources.
generate_seeds() {
  local sources
  read -ra sources <<<"${SERIN_SEEDS:-litert tensorflow keras corpus}"
  SEEDS=$FOLDER/seeds$(printf -- '-%s' "${sources[@]}")
  [[ -d $SEEDS ]] && return
  need_python numpy ai-edge-litert==2.4.1
  if [[ ${sources[*]} =~ tensorflow|keras ]]; then
    need_python scipy tensorflow-cpu==2.22.0 tf-keras==2.22.0 keras==3.16.0
  fi
  python -B "$ROOT/fuzz/seeds.py" "$SEEDS.partial" "${sources[@]}"
  mv "$SEEDS.partial" "$SEEDS"
}

# fuzz TARGET SECONDS SEED_FOLDER: leaves the input of each fault in faults/TARGET.
fuzz() {
  local corpus=$FOLDER/corpus/$1 faults=$FOLDER/faults/$1 log=$FOLDER/$1.log earlier status=0
  local -x SERIN_FUZZ_TARGET=$1
  mkdir -p "$corpus" "$faults" "$3"
  for earlier in "$faults"/*; do
    if [[ -f $earlier ]] && "$FUZZER" -timeout=$MOST_INPUT_SECONDS "-artifact_prefix=$faults/" "$earlier" &>/dev/null; then
      rm "$earlier"
    fi
  done
  # One change at a time, since each may get the file refused.
  "$FUZZER" -fork=1 -ignore_{crashes,timeouts,ooms}=1 "-max_total_time=$2" -mutate_depth=1 \
    -max_len=$MOST_INPUT_BYTES -timeout=$MOST_INPUT_SECONDS "-artifact_prefix=$faults/" \
    "$corpus" "$FOLDER/own-seeds/$1" "$3" &>"$log" || status=$?
  echo "$1: $(grep '^#[0-9]*: cov: [1-9]' "$log" | tail -1)"
  # Inputs that were merely slow are no faults.
  rm -f "$faults"/slow-unit-*
  if compgen -G "$faults/*" >/dev/null; then
    printf '  FAULT %s\n' "$faults"/*
    failed=1
  elif ((status)) || ! grep -q '^#[0-9]*: cov: [1-9]' "$log"; then
    echo "  libFuzzer did not run: see $log"
    failed=1
  fi
}

seconds=600 replayed=
case ${1:-} in
  --seconds) seconds=${2:?give a number of seconds} && shift 2 ;;
  --replay) replayed=$(realpath -e "${2:?give a file}") && shift 2 ;;
esac
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "'$seconds' is no number of seconds"
[[ -z $replayed || $# == 1 ]] || fail "name the one target that should run the file"

build_fuzzer
rm -rf "$FOLDER/own-seeds"
mkdir -p "$FOLDER"
targets=$(SERIN_FUZZ_DESCRIBE=$FOLDER/own-seeds "$FUZZER" 2>"$FOLDER/start.log") || fail "see $FOLDER/start.log"
names=$(cut -d' ' -f1 <<<"$targets")
for wanted; do
  grep -qxF -- "$wanted" <<<"$names" || fail "there is no target '$wanted': choose from ${names//$'\n'/, }"
done

# A pipeline file names files in the working directory.
mkdir -p "$FOLDER/empty"
cd "$FOLDER/empty"
[[ -z $replayed ]] || SERIN_FUZZ_TARGET=$1 SERIN_FUZZ_VERBOSE=1 exec "$FUZZER" "$replayed"

generate_seeds
failed=0
while read -r name weight seed_folder; do
  if (($# == 0)) || [[ " $* " == *" $name "* ]]; then
    fuzz "$name" $((seconds * weight)) "$SEEDS/$seed_folder" </dev/null
  fi
done <<<"$targets"
exit $failed

#!/usr/bin/env bash
# A RUSTC_WORKSPACE_WRAPPER that optimises the engine's cold modules for size, and the rest as the profile says.
#
# Cargo sets the optimisation level for a whole crate, but LLVM takes attributes for single functions from a file. So
# this compiles the engine twice: first with no optimisation, only to learn the names of its functions.
set -euo pipefail

# Code that runs once for a model, an interpreter or a conversation's turn, or on a few strings. Whatever is generic
# over one of its types goes with it. Cargo does not notice a change to this list: touch src/lib.rs.
COLD_MODULES=(
  serin::import::{archive,builder,flexbuffer,foreign,graphdef,keras,onnx,tfjs_weights,tflite}
  serin::interpreter::{entry,link,resolver}
  serin::language::{files,layout,options}
  serin::ops::einsum::{equation,expand}
  serin::ops::onnx::{derived,loops,parts,sequence,targets,unique}
  serin::ops::tensorflow::{check,counts,decode_image,join_strings,ngrams,resize,split_strings,stored_list,strings}
  serin::ops::tensorflow::{ragged,substrings,unicode}
  serin::ops::text_classifier::{blacklist,conversation,diversify,ragged}
  serin::optimize::{fuse,invariants,lists,loosen,recognize,simplify,stepwise}
  serin::pipeline::{description,labels,options,plan,ports,roles,skeleton,spec}
  serin::text::{chat,json::settings,json::stages,pattern::parse}
  serin::{keras,load,model}
  core::fmt hdf5_pure minijinja rawzip regex_lite::{hir::parse,nfa::Compiler} serde_json::ser
  collections::btree
  # The decoders of pictures, as far as they read headers.
  zune_jpeg::headers parse_marker_inner capture_scan_header_state StreamingDecoder::parse_u32
)

# Unlike the default scheme, this one has the generic arguments in a function's name.
MANGLING=-Csymbol-mangling-version=v0

# mangled PATH: `serin::load` is `5serin4load` in a function's name.
mangled() {
  local segment
  for segment in ${1//::/ }; do printf '%s' "${#segment}$segment"; done
  echo
}

# function_names COMMAND...: prints the name of every function that this call of rustc defines.
function_names() {
  local argument command=()
  for argument; do [[ $argument == --emit=* ]] || command+=("$argument"); done
  # The second compilation reports the same errors and warnings.
  "${command[@]}" $MANGLING -Cno-prepopulate-passes "--emit=llvm-ir=$WORK/engine.ll" 2>/dev/null || return 0
  sed -n 's/^define [^@]*@\([A-Za-z0-9_]*\)(.*/\1/p' "$WORK/engine.ll"
}

[[ ${CARGO_PKG_NAME:-} == serin && ${CARGO_CRATE_NAME:-} == serin && ! ${CARGO_BIN_NAME:-} ]] || exec "$@"

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
for module in "${COLD_MODULES[@]}"; do mangled "$module"; done >"$WORK/modules"
function_names "$@" >"$WORK/functions"
{ grep -Ff "$WORK/modules" "$WORK/functions" || true; } | awk '{ print $0 ",minsize\n" $0 ",optsize" }' >"$WORK/cold.csv"
"$@" $MANGLING "-Cllvm-args=-forceattrs-csv-path=$WORK/cold.csv"

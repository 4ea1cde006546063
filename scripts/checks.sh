# shellcheck shell=bash
# Keeps a check that did not do its work from passing. Source this after toolchains.sh.

# skip REASON: ends the check, which .ci/run then reports as skipped.
skip() {
  echo "skipped: $1" | tee -a "${SERIN_SKIPS:-/dev/null}"
  exit 0
}

# skip_part REASON: lets the check go on, and has it reported as partly skipped.
skip_part() { echo "partly skipped: $1" | tee -a "${SERIN_SKIPS:-/dev/null}"; }

# The corpus of models and recorded outputs may lie beside the checkout.
need_corpus() { [[ -d $ROOT/../shared/corpus ]] || skip "there is no ../shared/corpus"; }

# For a check that has other work too.
has_corpus() {
  [[ -d $ROOT/../shared/corpus ]] && return
  skip_part "there is no ../shared/corpus"
  return 1
}

# run_some_tests ARGUMENT...: `cargo test`, which by itself passes when its filter matches nothing.
run_some_tests() {
  local output status=0
  output=$(cargo test --quiet "$@") || status=$?
  echo "$output"
  ((status == 0)) || exit $status
  grep -q '^test result: ok\. [1-9]' <<<"$output" || fail "no test ran: cargo test $*"
}

# shellcheck shell=bash
# Runs the corpus of models and recorded outputs, which may lie beside the checkout. Source this after python.sh.

# shellcheck source=scripts/checks.sh
source "$ROOT/scripts/checks.sh"

# conform_tflite PATTERN OPTION...: runs the .tflite cases whose whole names match the pattern.
conform_tflite() {
  # These recorded outputs come from faults in LiteRT, which docs/operators.md describes.
  local faulty='identify_dilated_conv_w004|identify_dilated_conv1d_w000|bidirectional_sequence_lstm_f32_07'
  need_python numpy
  python "$ROOT/../shared/tools/conform.py" "$ROOT"/../shared/corpus/{ops,models} --only "^(?!(.*/)?($faulty)$)($1)$" "${@:2}"
}

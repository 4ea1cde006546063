// Reads a handwritten digit. scripts/demo.sh builds and runs this.

#include <serin.h>
#include <stdio.h>

static const char *const PICTURE[8] = {
    "..#####.",
    "..#####.",
    ".....##.",
    "....##..",
    "....##..",
    "...##...",
    "...##...",
    "...#....",
};

int main(int argc, char **argv) {
  float image[8 * 8];
  for (int y = 0; y < 8; y++) {
    for (int x = 0; x < 8; x++) image[8 * y + x] = PICTURE[y][x] == '#';
    puts(PICTURE[y]);
  }

  const char *path = argc > 1 ? argv[1] : "examples/digits/digits.tflite";
  const int64_t shape[] = {1, 8, 8, 1};
  SerinTensorView input = {image, sizeof image, shape, 4, SERIN_FLOAT32}, output;
  SerinModel *model = NULL;
  SerinInterpreter *interpreter = NULL;
  bool failed = serin_model_create_from_file(path, NULL, &model) ||
                serin_interpreter_create(model, NULL, &interpreter) ||
                serin_interpreter_set_input(interpreter, 0, &input) ||
                serin_interpreter_invoke(interpreter) ||
                serin_interpreter_output_view(interpreter, 0, &output);

  if (failed) {
    fprintf(stderr, "%s\n", serin_last_error());
  } else {
    const float *probabilities = output.data;
    int best = 0;
    for (int digit = 1; digit < 10; digit++) {
      if (probabilities[digit] > probabilities[best]) best = digit;
    }
    printf("This is a %d (probability %.2f).\n", best, probabilities[best]);
  }
  serin_interpreter_free(interpreter);
  serin_model_free(model);
  return failed;
}

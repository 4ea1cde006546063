// The C API, as an app uses it. scripts/test.sh builds this and gives it the folder of the test models.

#include "check.h"

static const char *folder;

const char *model_path(const char *name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s.tflite", folder, name);
  return path;
}

SerinModel *load(const char *name) {
  SerinModel *model;
  OK(serin_model_create_from_file(model_path(name), NULL, &model));
  return model;
}

SerinInterpreter *start(const char *name, const SerinInterpreterOptions *options) {
  SerinModel *model = load(name);
  SerinInterpreter *interpreter;
  OK(serin_interpreter_create(model, options, &interpreter));
  serin_model_free(model);
  return interpreter;
}

float run(SerinInterpreter *interpreter, const float *input, size_t count) {
  SerinTensorView output;
  OK(serin_interpreter_set_input_values(interpreter, 0, SERIN_FLOAT32, input, count * sizeof *input));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &output));
  return *(const float *)output.data;
}

static void count_message(void *count, SerinLogLevel level, const char *message) {
  *(int *)count += level == SERIN_LOG_DEBUG && strstr(message, "creating an interpreter");
}

static void test_logging(void) {
  int count = 0;
  FAILS(serin_set_log_callback(count_message, &count, 99), SERIN_INVALID_ARGUMENT, "99");
  OK(serin_set_log_callback(count_message, &count, SERIN_LOG_DEBUG));
  serin_interpreter_free(start("fixed", NULL));
  OK(serin_set_log_callback(count_message, &count, SERIN_LOG_WARNING));
  serin_interpreter_free(start("fixed", NULL));
  OK(serin_set_log_callback(NULL, NULL, SERIN_LOG_TRACE));
  serin_interpreter_free(start("fixed", NULL));
  CHECK(count == 1);
}

int main(int argc, char **argv) {
  unsigned major, minor, patch;
  CHECK(argc == 2 && *serin_last_error() == '\0');
  CHECK(sscanf(serin_version(), "%u.%u.%u", &major, &minor, &patch) == 3);
  folder = argv[1];
  test_logging();
  test_models();
  test_tensors();
  test_interpreters();
  test_operators();
  test_null_arguments();
// For a library with no Cargo feature.
#ifndef LITE
  test_keras();
  test_load_handlers();
  test_pipelines();
  test_language_models();
#endif
  test_background();
  puts("The C client's tests pass.");
  return 0;
}

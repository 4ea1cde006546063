// Loading models, and what they tell.

#define _POSIX_C_SOURCE 200809L

#include "check.h"

// Frees the model.
static void check_computes(SerinModel *model) {
  SerinInterpreter *interpreter;
  OK(serin_interpreter_create(model, NULL, &interpreter));
  serin_model_free(model);
  CHECK(run(interpreter, (float[]){1, 2}, 2) == 20);
  serin_interpreter_free(interpreter);
}

static void count_release(void *count) { ++*(int *)count; }

static void test_sources(void) {
  static char padded[1 << 14];
  char *bytes = padded + 3;
  FILE *file = fopen(model_path("arithmetic"), "rb");
  size_t size = fread(bytes, 1, sizeof padded - 3, file);
  fclose(file);

  SerinModel *model;
  OK(serin_model_create_from_bytes(bytes, size, NULL, &model));
  check_computes(model);

  int released = 0;
  OK(serin_model_create_from_buffer(bytes, size, count_release, &released, NULL, &model));
  CHECK(released == 0);
  check_computes(model);
  CHECK(released == 1);

  file = tmpfile();
  CHECK(fwrite(padded, 1, size + 3, file) == size + 3 && fflush(file) == 0);
  FAILS(serin_model_create_from_fd(fileno(file), 4, size, NULL, &model), SERIN_IO, "past");
  FAILS(serin_model_create_from_fd(-1, 0, size, NULL, &model), SERIN_INVALID_ARGUMENT, "-1");
  OK(serin_model_create_from_fd(fileno(file), 3, size, NULL, &model));
  CHECK(fclose(file) == 0);
  check_computes(model);

  model = NULL;
  FAILS(serin_model_create_from_file(model_path("absent"), NULL, &model), SERIN_IO, "absent.tflite");
  FAILS(serin_model_create_from_bytes("no model here", 13, NULL, &model), SERIN_UNKNOWN_FORMAT, "format");
  FAILS(serin_model_create_from_bytes(bytes, SIZE_MAX, NULL, &model), SERIN_INVALID_ARGUMENT, "data");
  FAILS(serin_model_create_from_buffer(bytes, size / 2, count_release, &released, NULL, &model), SERIN_INVALID_MODEL,
        "truncated");
  CHECK(model == NULL && released == 2);
}

static void test_description(void) {
  SerinModel *model = load("arithmetic");
  SerinSignatureInfo info;
  OK(serin_model_primary_info(model, &info));
  CHECK(info.input_count == 1 && info.output_count == 1 && !strcmp(info.outputs[0].name, "product"));
  CHECK(serin_model_signature_count(model) == 1);
  OK(serin_model_signature_info(model, 0, &info));
  SerinTensorInfo a = info.inputs[0];
  CHECK(!strcmp(info.name, "serving_default") && !strcmp(a.name, "a") && !strcmp(a.tensor_name, "x"));
  CHECK(a.has_shape && a.rank == 2 && a.shape[0] == -1 && a.shape[1] == 2 && a.quantization.count == 0);
  CHECK(!strcmp(serin_dtype_name(a.dtype), "float32"));
  FAILS(serin_model_signature_info(model, 1, &info), SERIN_INDEX_OUT_OF_RANGE, "signature 1");

  const char *name;
  SerinString note;
  CHECK(serin_model_metadata_count(model) == 1);
  OK(serin_model_metadata_name(model, 0, &name));
  OK(serin_model_metadata(model, name, &note));
  CHECK(note.size == 5 && !memcmp(note.data, "hello", 5));
  FAILS(serin_model_metadata(model, "other", &note), SERIN_NOT_FOUND, "'other'");

  SerinTensorView bias, ten;
  OK(serin_model_constant_view(model, "bias", &bias));
  OK(serin_model_constant_view(model, "ten", &ten));
  CHECK(bias.shape[0] == 2 && ((const float *)bias.data)[1] == 2 && ten.rank == 0);
  FAILS(serin_model_constant_view(model, "sum", &bias), SERIN_NOT_FOUND, "not a constant");
  serin_model_free(model);
}

static void test_options(void) {
  SerinModelOptions *options;
  SerinModel *model;
  uint64_t most;
  OK(serin_model_options_create(&options));
  OK(serin_model_options_set_limit(options, SERIN_LIMIT_ELEMENTS, 2));
  FAILS(serin_model_options_set_limit(options, -1, 2), SERIN_INVALID_ARGUMENT, "-1");
  FAILS(serin_model_create_from_file(model_path("fixed"), options, &model), SERIN_LIMIT_EXCEEDED, "Elements");
  OK(serin_model_create_from_file(model_path("arithmetic"), options, &model));
  OK(serin_model_options_set_weights(options, "weights.bin"));
  serin_model_options_free(options);
  OK(serin_model_limit(model, SERIN_LIMIT_ELEMENTS, &most));
  CHECK(most == 2);
  check_computes(model);
}

void test_models(void) {
  test_sources();
  test_description();
  test_options();
}

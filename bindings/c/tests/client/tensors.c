// Inputs and outputs.

#include "check.h"

static void test_views_may_alias(void) {
  SerinInterpreter *interpreter = start("arithmetic", NULL);
  SerinMutableTensorView writable;
  SerinTensorView input, output;
  FAILS(serin_interpreter_output_view(interpreter, 0, &output), SERIN_NOT_READY, "'product'");
  OK(serin_interpreter_resize_input(interpreter, 0, (int64_t[]){2, 2}, 2));
  OK(serin_interpreter_prepare(interpreter));
  OK(serin_interpreter_input_mutable_view(interpreter, 0, &writable));
  CHECK(writable.byte_size == 16 && writable.rank == 2 && writable.shape[0] == 2);
  memcpy(writable.data, (float[]){1, 2, 3, 4}, writable.byte_size);

  OK(serin_interpreter_input_view(interpreter, 0, &input));
  OK(serin_interpreter_set_input(interpreter, 0, &input));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &output));
  OK(serin_interpreter_set_input(interpreter, 0, &output));
  CHECK(((float *)writable.data)[3] == 60);

  // The input's own second row, which the resize frees.
  SerinTensorView row = {(float *)writable.data + 2, 8, (int64_t[]){1, 2}, 2, SERIN_FLOAT32};
  OK(serin_interpreter_set_input(interpreter, 0, &row));
  CHECK(output.shape[0] == 2 && ((const float *)output.data)[3] == 60);
  float copy[2];
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_values(interpreter, 0, SERIN_FLOAT32, copy, sizeof copy));
  CHECK(copy[0] == 410 && copy[1] == 620);
  FAILS(serin_interpreter_output_values(interpreter, 0, SERIN_INT32, copy, 8), SERIN_TYPE_MISMATCH, "'product'");
  FAILS(serin_interpreter_output_values(interpreter, 0, SERIN_FLOAT32, copy, 4), SERIN_SIZE_MISMATCH, "8 bytes, got 4");
  serin_interpreter_free(interpreter);
}

static void test_bad_inputs(void) {
  SerinInterpreter *it = start("fixed", NULL);
  const float data[8] = {7};
  const struct {
    SerinTensorView view;
    SerinStatus status;
    const char *words;
  } cases[] = {
      {{data, 3, (int64_t[]){1, 3}, 2, SERIN_UINT8}, SERIN_TYPE_MISMATCH, "wants float32 [1,4], got uint8 [1,3]"},
      {{data, 16, (int64_t[]){1, 4}, 2, 99}, SERIN_TYPE_MISMATCH, "99"},
      {{data, 16, (int64_t[]){4}, 1, SERIN_FLOAT32}, SERIN_SHAPE_MISMATCH, "wants float32 [1,4], got float32 [4]"},
      {{data, 16, (int64_t[]){-1, 4}, 2, SERIN_FLOAT32}, SERIN_SHAPE_MISMATCH, "negative"},
      {{data, 15, (int64_t[]){1, 4}, 2, SERIN_FLOAT32}, SERIN_SIZE_MISMATCH, "16 bytes, got 15"},
      {{data, 16, (int64_t[]){INT64_MAX, 4}, 2, SERIN_FLOAT32}, SERIN_LIMIT_EXCEEDED, "elements"},
      {{data, 16, (int64_t[]){1, 4}, SIZE_MAX, SERIN_FLOAT32}, SERIN_LIMIT_EXCEEDED, "rank"},
      {{NULL, 16, (int64_t[]){1, 4}, 2, SERIN_FLOAT32}, SERIN_NULL_POINTER, "data"},
      {{data, 16, NULL, 2, SERIN_FLOAT32}, SERIN_NULL_POINTER, "shape"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    FAILS(serin_interpreter_set_input(it, 0, &cases[i].view), cases[i].status, cases[i].words);
    CHECK(strstr(serin_last_error(), "input 'image'"));
    FAILS(serin_interpreter_set_input(it, 1, &cases[i].view), SERIN_INDEX_OUT_OF_RANGE, "input 1");
  }
  FAILS(serin_interpreter_set_input_values(it, 0, SERIN_INT32, data, 16), SERIN_TYPE_MISMATCH, "int32");
  FAILS(serin_interpreter_set_input_values(it, 0, SERIN_FLOAT32, data, 32), SERIN_SIZE_MISMATCH, "got 32");
  FAILS(serin_interpreter_resize_input(it, 0, (int64_t[]){-2}, 1), SERIN_SHAPE_MISMATCH, "'image'");
  OK(serin_interpreter_resize_input(it, 0, (int64_t[]){2, 4}, 2));
  FAILS(serin_interpreter_invoke(it), SERIN_SHAPE_MISMATCH, "node 0 (RESHAPE)");
  OK(serin_interpreter_resize_input(it, 0, (int64_t[]){1, 4}, 2));
  CHECK(run(it, data, 4) == 7);

  SerinTensorView view;
  SerinTensorInfo info;
  size_t index;
  FAILS(serin_interpreter_input_view(it, 1, &view), SERIN_INDEX_OUT_OF_RANGE, "input 1");
  FAILS(serin_interpreter_output_view(it, 1, &view), SERIN_INDEX_OUT_OF_RANGE, "output 1");
  FAILS(serin_interpreter_input_info(it, 1, &info), SERIN_INDEX_OUT_OF_RANGE, "input 1");
  FAILS(serin_interpreter_output_info(it, 1, &info), SERIN_INDEX_OUT_OF_RANGE, "output 1");
  FAILS(serin_interpreter_input_index(it, "other", &index), SERIN_NOT_FOUND, "'image'");
  FAILS(serin_interpreter_output_index(it, "\xff", &index), SERIN_INVALID_ARGUMENT, "UTF-8");
  serin_interpreter_free(it);
}

static void test_scalars(void) {
  SerinInterpreter *interpreter = start("scalars", NULL);
  const SerinDType types[] = {SERIN_FLOAT32, SERIN_INT32, SERIN_UINT8, SERIN_INT64, SERIN_BOOL, SERIN_INT16, SERIN_INT8};
  CHECK(serin_interpreter_input_count(interpreter) == 7 && serin_interpreter_output_count(interpreter) == 7);
  for (size_t i = 0; i < 7; i++) {
    size_t input, output;
    float value;
    OK(serin_interpreter_input_index(interpreter, serin_dtype_name(types[i]), &input));
    OK(serin_interpreter_output_index(interpreter, serin_dtype_name(types[i]), &output));
    OK(serin_interpreter_set_input_scalar_int(interpreter, input, 1));
    OK(serin_interpreter_invoke(interpreter));
    OK(serin_interpreter_output_floats(interpreter, output, &value, 1));
    CHECK(input == i && value == 1);
  }
  OK(serin_interpreter_set_input_scalar_float(interpreter, 0, 0.5));
  FAILS(serin_interpreter_set_input_scalar_float(interpreter, 1, 0.5), SERIN_INVALID_VALUE, "'int32'");
  FAILS(serin_interpreter_set_input_scalar_int(interpreter, 2, 256), SERIN_INVALID_VALUE, "256");
  serin_interpreter_free(interpreter);
}

static void test_quantized(void) {
  SerinInterpreter *interpreter = start("quantized", NULL);
  SerinTensorInfo input, output;
  float floats[4] = {1, -1, 1000, 0.3f};
  OK(serin_interpreter_input_info(interpreter, 0, &input));
  OK(serin_interpreter_output_info(interpreter, 0, &output));
  CHECK(input.quantization.count == 1 && input.quantization.scales[0] == 0.5 && *output.quantization.zero_points == 1);
  OK(serin_interpreter_set_input_floats(interpreter, 0, floats, 4));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_floats(interpreter, 0, floats, 4));
  CHECK(floats[0] == 1 && floats[1] == -1 && floats[2] == 63 && floats[3] == 0.5);
  FAILS(serin_interpreter_output_floats(interpreter, 0, floats, 3), SERIN_SIZE_MISMATCH, "'levels'");
  serin_interpreter_free(interpreter);
}

static void test_strings(void) {
  SerinInterpreter *interpreter = start("strings", NULL);
  const SerinString words[] = {{"a\0b", 3}, {NULL, 0}, {"serin", 5}};
  SerinTensorView view = {words, sizeof words - 1, (int64_t[]){3}, 1, SERIN_STRING};
  FAILS(serin_interpreter_set_input(interpreter, 0, &view), SERIN_SIZE_MISMATCH, "'words'");
  OK(serin_interpreter_set_input_strings(interpreter, 0, words, 3));
  OK(serin_interpreter_set_input_values(interpreter, 1, SERIN_INT32, (int32_t[]){2, 0, 1}, 12));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &view));
  OK(serin_interpreter_set_input(interpreter, 0, &view));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &view));

  SerinTensor *copy;
  OK(serin_tensor_create(&view, &copy));
  serin_interpreter_free(interpreter);
  OK(serin_tensor_view(copy, &view));
  const SerinString *picked = view.data;
  CHECK(view.byte_size == sizeof words && view.shape[0] == 3 && picked[0].size == 0);
  CHECK(picked[1].size == 5 && !memcmp(picked[1].data, "serin", 5) && !memcmp(picked[2].data, "a\0b", 3));
  serin_tensor_free(copy);
}

void test_tensors(void) {
  test_views_may_alias();
  test_bad_inputs();
  test_scalars();
  test_quantized();
  test_strings();
}

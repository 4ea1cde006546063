// A client that relies on TensorFlow Lite's rules. It runs in the folder of the models of tests/support/models.rs.

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

char message[1024];

void expect(bool holds, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d failed; the last message was: %s\n", file, line, message);
  exit(1);
}

static void record(void* buffer, const char* format, va_list arguments) {
  vsnprintf(buffer, sizeof message, format, arguments);
}

TfLiteInterpreterOptions* new_options(void) {
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetErrorReporter(options, record, message);
  return options;
}

TfLiteInterpreter* open_with(const char* path, TfLiteInterpreterOptions* options) {
  TfLiteModel* model = TfLiteModelCreateFromFile(path);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  return interpreter;
}

static float float_at(const TfLiteTensor* tensor, int index) { return ((float*)TfLiteTensorData(tensor))[index]; }

static void tensors_keep_their_addresses(void) {
  TfLiteInterpreter* it = open_with("arithmetic.tflite", new_options());
  TfLiteTensor* x = TfLiteInterpreterGetInputTensor(it, 0);
  const TfLiteTensor* y = TfLiteInterpreterGetOutputTensor(it, 0);
  EXPECT(*(TfLiteType*)x == kTfLiteFloat32 && !strcmp(TfLiteTensorName(x), "x") && TfLiteTensorByteSize(x) == 8);
  EXPECT(!TfLiteTensorData(x) && !TfLiteTensorData(y));
  FAILS(TfLiteInterpreterInvoke(it), "allocate");
  FAILS(TfLiteTensorCopyFromBuffer(x, (float[2]){0}, 8), "allocate");

  OK(TfLiteInterpreterAllocateTensors(it));
  float *in = TfLiteTensorData(x), *out = TfLiteTensorData(y);
  for (int run = 0; run < 3; run++) {
    in[0] = run;
    OK(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){1, 2}, 2));
    OK(TfLiteInterpreterInvoke(it));
    EXPECT(out[0] == 10 * (run + 1) && in == TfLiteTensorData(x) && out == TfLiteTensorData(y));
  }

  OK(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){2, 2}, 2));
  FAILS(TfLiteInterpreterInvoke(it), "resize");
  OK(TfLiteInterpreterAllocateTensors(it));
  EXPECT(y == TfLiteInterpreterGetOutputTensor(it, 0) && TfLiteTensorNumDims(y) == 2 && TfLiteTensorDim(y, 0) == 2);
  float values[] = {1, 2, 3, 4};
  FAILS(TfLiteTensorCopyFromBuffer(x, values, 8), "takes 16 bytes, got 8");
  OK(TfLiteTensorCopyFromBuffer(x, values, sizeof values));
  OK(TfLiteInterpreterInvoke(it));
  OK(TfLiteTensorCopyToBuffer(y, values, sizeof values));
  EXPECT(values[3] == 60);
  TfLiteInterpreterDelete(it);
}

static void failures_have_messages(void) {
  REFUSED(TfLiteModelCreateFromFileWithErrorReporter("100%s absent", record, message), "100%s absent");
  REFUSED(TfLiteModelCreateWithErrorReporter(NULL, 8, record, message), "NULL");
  REFUSED(open_with("missing.tflite", new_options()), "FlexUnheard");

  TfLiteInterpreter* it = open_with("fixed.tflite", new_options());
  REFUSED(TfLiteInterpreterGetInputTensor(it, -1), "no input -1");
  REFUSED(TfLiteInterpreterGetSignatureRunner(it, "other"), "other");
  FAILS(TfLiteInterpreterCancel(it), "EnableCancellation");
  FAILS(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){-1, 4}, 2), "[-1, 4]");
  OK(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){1, 5}, 2));
  FAILS(TfLiteInterpreterAllocateTensors(it), "RESHAPE");
  OK(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){1, 4}, 2));
  OK(TfLiteInterpreterAllocateTensors(it));
  OK(TfLiteInterpreterInvoke(it));
  TfLiteInterpreterDelete(it);
  TfLiteInterpreterDelete(NULL);
}

static void describes_its_tensors(void) {
  TfLiteInterpreter* it = open_with("quantized.tflite", new_options());
  const TfLiteTensor* x = TfLiteInterpreterGetInputTensor(it, 0);
  const TfLiteQuantizationParams levels = TfLiteTensorQuantizationParams(x);
  const TfLiteAffineQuantization* affine = x->quantization.params;
  EXPECT(levels.scale == 0.5f && levels.zero_point == 1);
  EXPECT(x->quantization.type == kTfLiteAffineQuantization && affine->scale->data[0] == 0.5f);
  TfLiteInterpreterDelete(it);

  it = open_with("arithmetic.tflite", new_options());
  EXPECT(TfLiteInterpreterGetInputTensor(it, 0)->dims_signature->data[0] == -1);
  EXPECT(TfLiteInterpreterGetInputTensorIndex(it, 0) == 0 && TfLiteInterpreterGetOutputTensorIndex(it, 0) == 4);
  EXPECT(TfLiteInterpreterGetOutputTensorIndex(it, 1) == -1 && strstr(message, "no output 1"));
  EXPECT(TfLiteInterpreterGetVariableTensorCount(it) == 0);
  TfLiteInterpreterDelete(it);
}

static void replaces_no_builtin(void) {
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsAddBuiltinOp(options, 0, scale_registration(), 1, 1);
  REFUSED(open_with("quantized.tflite", options), "AddBuiltinOp");
}

static void signatures_share_state_and_outlive_the_interpreter(void) {
  TfLiteInterpreter* it = open_with("counter.tflite", new_options());
  EXPECT(TfLiteInterpreterGetSignatureCount(it) == 2 && !strcmp(TfLiteInterpreterGetSignatureKey(it, 1), "read"));
  TfLiteSignatureRunner* add = TfLiteInterpreterGetSignatureRunner(it, "add");
  TfLiteSignatureRunner* read = TfLiteInterpreterGetSignatureRunner(it, "read");
  EXPECT(!strcmp(TfLiteSignatureRunnerGetInputName(add, 0), "amount") && !TfLiteSignatureRunnerGetInputCount(read));
  TfLiteTensor* amount = TfLiteSignatureRunnerGetInputTensor(add, "amount");
  EXPECT(amount == TfLiteInterpreterGetInputTensor(it, 0));
  REFUSED(TfLiteSignatureRunnerGetOutputTensor(add, "sum"), "total");

  OK(TfLiteInterpreterAllocateTensors(it));
  OK(TfLiteSignatureRunnerAllocateTensors(read));
  OK(TfLiteTensorCopyFromBuffer(amount, &(float){2}, sizeof(float)));
  OK(TfLiteSignatureRunnerInvoke(add));
  // It leaves resource variables alone.
  OK(TfLiteInterpreterResetVariableTensors(it));
  TfLiteInterpreterDelete(it);
  OK(TfLiteSignatureRunnerInvoke(add));
  OK(TfLiteSignatureRunnerInvoke(read));
  EXPECT(float_at(TfLiteSignatureRunnerGetOutputTensor(read, "total"), 0) == 4);
  TfLiteSignatureRunnerDelete(add);
  TfLiteSignatureRunnerDelete(read);
}

static void strings_have_tensorflow_lites_layout(void) {
  const struct { int32_t words[3]; char text[4]; } bird = {{1, 12, 16}, {'b', 'i', 'r', 'd'}};
  TfLiteInterpreter* it = open_with("strings.tflite", new_options());
  OK(TfLiteInterpreterAllocateTensors(it));
  OK(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(it, 0), &bird, sizeof bird));
  OK(TfLiteInterpreterInvoke(it));
  const TfLiteTensor* picked = TfLiteInterpreterGetOutputTensor(it, 0);
  EXPECT(TfLiteTensorByteSize(picked) == sizeof bird && !memcmp(TfLiteTensorData(picked), &bird, sizeof bird));
  TfLiteInterpreterDelete(it);
}

// Has a tensor of strings borrow the app's memory, with a new length, in the steps that go-tflite takes.
static void lend_strings(TfLiteTensor* tensor, void* strings, size_t bytes, int count) {
  if (tensor->allocation_type == kTfLiteDynamic) free(tensor->data.raw);
  free(tensor->dims);
  tensor->dims = malloc(sizeof(TfLiteIntArray) + sizeof(int));
  tensor->dims->size = 1;
  tensor->dims->data[0] = count;
  tensor->data.raw = strings;
  tensor->bytes = bytes;
  tensor->allocation_type = kTfLiteMmapRo;
}

static bool holds_one_string(const TfLiteTensor* tensor, const char* text) {
  const size_t header = 3 * sizeof(int32_t);
  return tensor->bytes == header + strlen(text) && !memcmp(tensor->data.raw + header, text, strlen(text));
}

static void reads_strings_that_the_app_owns(void) {
  struct { int32_t words[4]; char text[8]; } two = {{2, 16, 20, 24}, {'w', 'r', 'e', 'n', 'l', 'a', 'r', 'k'}};
  TfLiteInterpreter* it = open_with("strings.tflite", new_options());
  TfLiteTensor* words = TfLiteInterpreterGetInputTensor(it, 0);
  TfLiteTensor* indices = TfLiteInterpreterGetInputTensor(it, 1);
  const TfLiteTensor* picked = TfLiteInterpreterGetOutputTensor(it, 0);
  OK(TfLiteInterpreterAllocateTensors(it));
  lend_strings(words, &two, sizeof two, 2);
  indices->data.i32[0] = 1;
  OK(TfLiteInterpreterInvoke(it));
  EXPECT(holds_one_string(picked, "lark"));

  // The tensor keeps the app's memory through an invoke and a new allocation.
  two.text[0] = 'b';
  OK(TfLiteInterpreterResizeInputTensor(it, 1, (int[]){2}, 1));
  OK(TfLiteInterpreterResizeInputTensor(it, 1, (int[]){1}, 1));
  OK(TfLiteInterpreterAllocateTensors(it));
  indices->data.i32[0] = 0;
  OK(TfLiteInterpreterInvoke(it));
  EXPECT(words->data.data == &two && holds_one_string(picked, "bren"));

  FAILS(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){3}, 1), "app's own memory");
  lend_strings(words, &two, sizeof two, 3);
  FAILS(TfLiteInterpreterInvoke(it), "words");
  TfLiteInterpreterDelete(it);
}

static void uses_numbers_that_the_app_owns(void) {
  TfLiteInterpreter* it = open_with("arithmetic.tflite", new_options());
  OK(TfLiteInterpreterAllocateTensors(it));
  float in[2] = {0};
  float out[2] = {0};
  TfLiteInterpreterGetInputTensor(it, 0)->data.f = in;
  ((TfLiteTensor*)TfLiteInterpreterGetOutputTensor(it, 0))->data.f = out;
  for (int run = 1; run < 3; run++) {
    in[0] = run;
    OK(TfLiteInterpreterInvoke(it));
    EXPECT(out[0] == 10 * (run + 1) && out[1] == 20);
  }
  TfLiteInterpreterDelete(it);
}

static float step(TfLiteInterpreter* it, float x) {
  OK(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(it, 0), &x, sizeof x));
  OK(TfLiteInterpreterInvoke(it));
  return float_at(TfLiteInterpreterGetOutputTensor(it, 0), 0);
}

static void recurrent_state_lasts_until_a_reset_or_a_new_allocation(void) {
  TfLiteInterpreter* it = open_with("leaky_sum.tflite", new_options());
  EXPECT(TfLiteInterpreterGetVariableTensorCount(it) == 1);
  OK(TfLiteInterpreterAllocateTensors(it));
  EXPECT(step(it, 8) == 8);
  OK(TfLiteInterpreterAllocateTensors(it));
  EXPECT(step(it, 1) == 7);
  OK(TfLiteInterpreterResetVariableTensors(it));
  EXPECT(step(it, 1) == 1);
  OK(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){2, 1}, 2));
  OK(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){1, 1}, 2));
  OK(TfLiteInterpreterAllocateTensors(it));
  EXPECT(step(it, 1) == 1);
  TfLiteInterpreterDelete(it);
}

static void does_not_guess_between_versions_of_an_operator(void) {
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsAddCustomOp(options, "Scale", scale_registration(), 1, 1);
  TfLiteInterpreterOptionsAddCustomOp(options, "Scale", idle_registration(), 2, 2);
  REFUSED(open_with("custom.tflite", options), "other versions");
}

static void runs_a_registered_operator(void) {
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsAddCustomOp(options, "Scale", scale_registration(), 1, 1);
  TfLiteInterpreter* it = open_with("custom.tflite", options);
  const TfLiteTensor* y = TfLiteInterpreterGetOutputTensor(it, 0);
  // Going back to a shape reuses its plan, and the operator must still be prepared for it.
  for (int run = 0; run < 4; run++) {
    int size = 2 + run % 2;
    OK(TfLiteInterpreterResizeInputTensor(it, 0, &size, 1));
    OK(TfLiteInterpreterAllocateTensors(it));
    EXPECT(TfLiteTensorDim(y, 0) == size);
    OK(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(it, 0), (float[]){1, 2, 3}, size * sizeof(float)));
    OK(TfLiteInterpreterInvoke(it));
    EXPECT(float_at(y, size - 1) == 3 * size);
  }
  OK(TfLiteInterpreterResizeInputTensor(it, 0, (int[]){2, 2}, 2));
  FAILS(TfLiteInterpreterAllocateTensors(it), "prepare");
  TfLiteInterpreterDelete(it);
}

static atomic_int outcome = -1;

static void* invoke(void* interpreter) {
  outcome = TfLiteInterpreterInvoke(interpreter);
  return NULL;
}

static void cancel_stops_an_endless_loop(void) {
  TfLiteInterpreterOptions* options = new_options();
  OK(TfLiteInterpreterOptionsEnableCancellation(options, true));
  TfLiteInterpreter* it = open_with("endless.tflite", options);
  OK(TfLiteInterpreterAllocateTensors(it));
  OK(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(it, 0), &(bool){true}, 1));
  pthread_t runner;
  pthread_create(&runner, NULL, invoke, it);
  for (; outcome < 0; usleep(1000)) OK(TfLiteInterpreterCancel(it));
  pthread_join(runner, NULL);
  EXPECT(outcome == kTfLiteCancelled);
  TfLiteInterpreterDelete(it);
}

int main(void) {
  tensors_keep_their_addresses();
  failures_have_messages();
  describes_its_tensors();
  replaces_no_builtin();
  signatures_share_state_and_outlive_the_interpreter();
  strings_have_tensorflow_lites_layout();
  reads_strings_that_the_app_owns();
  uses_numbers_that_the_app_owns();
  recurrent_state_lasts_until_a_reset_or_a_new_allocation();
  does_not_guess_between_versions_of_an_operator();
  runs_a_registered_operator();
  cancel_stops_an_endless_loop();
  test_delegates();
  puts("The drop-in's client's tests pass.");
  return 0;
}

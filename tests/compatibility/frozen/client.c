// An app written against release 0.1. Later releases must build and run it as it is.

#include <serin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, serin_last_error()), exit(1)))
#define OK(call) EXPECT((call) == SERIN_OK)

static void tensors(SerinModel *model) {
  SerinInterpreterOptions *options;
  SerinInterpreter *interpreter;
  OK(serin_interpreter_options_create(&options));
  OK(serin_interpreter_options_set_threads(options, 2));
  OK(serin_interpreter_create(model, options, &interpreter));
  serin_interpreter_options_free(options);

  size_t index;
  SerinTensorInfo info;
  OK(serin_interpreter_input_index(interpreter, "image", &index));
  OK(serin_interpreter_input_info(interpreter, index, &info));
  EXPECT(info.dtype == SERIN_FLOAT32 && info.rank == 4 && info.shape[1] == 8 && info.quantization.count == 0);

  float images[2][64] = {{0}};
  SerinTensorView input = {images, sizeof images, (int64_t[]){2, 8, 8, 1}, 4, SERIN_FLOAT32}, output;
  EXPECT(serin_interpreter_set_input(interpreter, 9, &input) == SERIN_INDEX_OUT_OF_RANGE);
  OK(serin_interpreter_set_input(interpreter, index, &input));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &output));
  EXPECT(output.shape[0] == 2 && output.byte_size == 20 * sizeof(float));

  SerinCancelToken *token;
  OK(serin_cancel_token_create(&token));
  OK(serin_cancel_token_cancel(token));
  EXPECT(serin_interpreter_invoke_with(interpreter, token) == SERIN_CANCELLED);
  serin_cancel_token_free(token);
  serin_interpreter_free(interpreter);
}

static SerinStatus refuse(void *message, void *state, SerinEvaluation *evaluation) {
  (void)state, (void)evaluation;
  return serin_set_error(message);
}

static void custom_operator(SerinModel *model) {
  SerinResolver *resolver;
  SerinInterpreterOptions *options;
  SerinInterpreter *interpreter;
  OK(serin_resolver_create(&resolver));
  OK(serin_resolver_add(resolver, "SOFTMAX", &(SerinOperator){.user_data = "not today", .evaluate = refuse}));
  OK(serin_interpreter_options_create(&options));
  OK(serin_interpreter_options_set_resolver(options, resolver));
  OK(serin_interpreter_create(model, options, &interpreter));
  EXPECT(serin_interpreter_invoke(interpreter) == SERIN_CALLBACK && strstr(serin_last_error(), "not today"));
  serin_interpreter_free(interpreter);
  serin_interpreter_options_free(options);
  serin_resolver_free(resolver);
}

static void picture(SerinModel *model) {
  static char png[1 << 16];
  FILE *file = fopen("examples/digits/seven.png", "rb");
  EXPECT(file);
  SerinInput input = {.kind = SERIN_INPUT_BYTES, .value = png, .size = fread(png, 1, sizeof png, file)};
  fclose(file);

  SerinPipelineOptions *options;
  SerinPipeline *pipeline;
  SerinAnswer *answer;
  SerinFinding best;
  OK(serin_pipeline_options_create(&options));
  OK(serin_pipeline_options_add_file(options, "examples/digits/pipeline.json"));
  OK(serin_pipeline_create(model, options, &pipeline));
  OK(serin_answer_create(&answer));
  OK(serin_pipeline_run(pipeline, &input, 1, NULL, answer));
  OK(serin_answer_finding(answer, 0, &best));
  EXPECT(best.index == 7 && best.score > 0.9 && best.label.size == 5 && !memcmp(best.label.data, "seven", 5));
  serin_answer_free(answer);
  serin_pipeline_free(pipeline);
  serin_pipeline_options_free(options);
}

int main(void) {
  SerinModelOptions *options;
  SerinModel *model;
  OK(serin_model_options_create(&options));
  OK(serin_model_options_set_limit(options, SERIN_LIMIT_MEMORY_BYTES, 64 << 20));
  EXPECT(serin_model_create_from_bytes("no model", 8, options, &model) == SERIN_UNKNOWN_FORMAT);
  OK(serin_model_create_from_file("examples/digits/digits.tflite", options, &model));
  tensors(model);
  custom_operator(model);
  picture(model);
  serin_model_free(model);
  serin_model_options_free(options);
}

// The app's own operators.

#include "check.h"

struct Counts {
  int alive, released;
};

// The factor is the custom operator's options, or the builtin's first field.
static SerinStatus create(void *counts, const SerinNode *node, void **state) {
  SerinString options;
  SerinTensorInfo info;
  SerinTensorView constant;
  CHECK(serin_node_input_count(node) == 1 && serin_node_output_count(node) == 1 && !strcmp(serin_node_name(node), "0"));
  OK(serin_node_input_info(node, 0, &info));
  CHECK(info.dtype == SERIN_FLOAT32);
  OK(serin_node_output_info(node, 0, &info));
  CHECK(!strcmp(info.name, "y"));
  FAILS(serin_node_constant_view(node, 0, &constant), SERIN_NOT_FOUND, "not a constant");
  FAILS(serin_node_input_info(node, 1, &info), SERIN_INDEX_OUT_OF_RANGE, "input 1");

  float *factor = *state = calloc(1, sizeof *factor);
  OK(serin_node_options(node, &options));
  if (options.size == sizeof *factor) memcpy(factor, options.data, options.size);
  OK(serin_node_builtin_option(node, 0, factor, sizeof *factor));
  ((struct Counts *)counts)->alive++;
  return SERIN_OK;
}

static SerinStatus same_shape(void *counts, void *state, SerinShapes *shapes) {
  (void)counts, (void)state;
  const int64_t *shape;
  size_t rank;
  OK(serin_shapes_input(shapes, 0, &shape, &rank));
  FAILS(serin_shapes_set_output(shapes, 1, shape, rank), SERIN_INDEX_OUT_OF_RANGE, "output 1");
  return serin_shapes_set_output(shapes, 0, shape, rank);
}

static SerinStatus scale(void *counts, void *factor, SerinEvaluation *evaluation) {
  (void)counts;
  SerinTensorView input;
  SerinMutableTensorView output;
  OK(serin_evaluation_input_view(evaluation, 0, &input));
  OK(serin_evaluation_output_mutable_view(evaluation, 0, &output));
  const float *x = input.data;
  for (int64_t i = 0; i < output.shape[0]; i++) {
    if (x[i] == 13) return serin_set_error("unlucky");
    if (x[i] == 14) return 99;
    ((float *)output.data)[i] = x[i] * *(float *)factor;
  }
  return serin_evaluation_check_cancelled(evaluation);
}

// Gives all but the first value, with a shape that it has not announced.
static SerinStatus drop_first(void *counts, void *state, SerinEvaluation *evaluation) {
  (void)counts, (void)state;
  SerinTensorView x;
  OK(serin_evaluation_input_view(evaluation, 0, &x));
  SerinTensorView rest = {(const float *)x.data + 1, x.byte_size - 4, (int64_t[]){x.shape[0] - 1}, 1, x.dtype};
  return serin_evaluation_set_output(evaluation, 0, &rest);
}

static void destroy(void *counts, void *state) {
  ((struct Counts *)counts)->alive--;
  free(state);
}

static void release(void *counts) { ((struct Counts *)counts)->released++; }

static SerinInterpreter *start_with(const char *model, const char *name, const SerinOperator *functions) {
  SerinResolver *resolver;
  SerinInterpreterOptions *options;
  OK(serin_resolver_create(&resolver));
  OK(serin_resolver_add(resolver, name, functions));
  OK(serin_interpreter_options_create(&options));
  OK(serin_interpreter_options_set_resolver(options, resolver));
  serin_resolver_free(resolver);
  SerinInterpreter *interpreter = start(model, options);
  serin_interpreter_options_free(options);
  return interpreter;
}

void test_operators(void) {
  struct Counts counts = {0, 0};
  const SerinOperator scaling = {&counts, create, same_shape, scale, destroy, release};
  SerinInterpreter *custom = start_with("custom", "Scale", &scaling);
  SerinInterpreter *builtin = start_with("leaky", "LEAKY_RELU", &scaling);
  OK(serin_interpreter_set_input_floats(custom, 0, (float[]){13}, 1));
  FAILS(serin_interpreter_invoke(custom), SERIN_CALLBACK, "node 0 (Scale): unlucky");
  OK(serin_interpreter_set_input_floats(custom, 0, (float[]){14}, 1));
  FAILS(serin_interpreter_invoke(custom), SERIN_CALLBACK, "status 99");
  CHECK(run(custom, (float[]){2, 4}, 2) == 6 && run(builtin, (float[]){4}, 1) == 2);
  CHECK(counts.alive == 2 && counts.released == 0);
  serin_interpreter_free(custom);
  serin_interpreter_free(builtin);
  CHECK(counts.alive == 0 && counts.released == 2);

  custom = start_with("custom", "Scale", &(SerinOperator){.evaluate = drop_first});
  CHECK(run(custom, (float[]){2, 4}, 2) == 4);
  serin_interpreter_free(custom);

  FAILS(serin_resolver_add(NULL, "Scale", &scaling), SERIN_NULL_POINTER, "resolver");
  CHECK(counts.released == 3);
}

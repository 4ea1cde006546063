// The registry of Keras layers.

#include "check.h"

static const char *const MODEL =
    "{\"class_name\": \"Sequential\", \"config\": {\"layers\": ["
    "{\"class_name\": \"Dense\", \"config\": {\"name\": \"sum\", \"units\": 1, \"use_bias\": false,"
    " \"activation\": \"negate\", \"batch_input_shape\": [null, 2]}}]}}";

static SerinStatus negate(void *user_data, void *state, SerinEvaluation *evaluation) {
  SerinTensorView view;
  (void)user_data, (void)state;
  OK(serin_evaluation_input_view(evaluation, 0, &view));
  const float negated = -*(const float *)view.data;
  view.data = &negated;
  return serin_evaluation_set_output(evaluation, 0, &view);
}

static void test_lookup(void) {
  const char *name;
  CHECK(!strcmp(serin_keras_builtin_layer("MaxPool2D"), "MaxPooling2D"));
  CHECK(!serin_keras_builtin_layer("Unheard") && !serin_keras_builtin_layer(NULL));
  OK(serin_keras_builtin_layer_name(0, &name));
  CHECK(!strcmp(name, "Activation"));
  FAILS(serin_keras_builtin_layer_name(serin_keras_builtin_layer_count(), &name), SERIN_INDEX_OUT_OF_RANGE, "layer");
}

void test_keras(void) {
  SerinResolver *objects;
  SerinKerasLayer *first, *layer;
  SerinKerasLayerInfo info;
  SerinModel *model;
  SerinInterpreter *interpreter;
  const SerinTensorView *weights;
  const char *json;
  size_t count;
  const SerinOperator functions = {.evaluate = negate};
  const float values[] = {3, 4}, input[] = {1, 10};
  const int64_t shape[] = {2, 1}, batches[] = {-1, 2};
  const SerinTensorView kernel = {values, sizeof values, shape, 2, SERIN_FLOAT32};
  const SerinKerasInput type = {batches, 2, SERIN_FLOAT32};

  test_lookup();
  FAILS(serin_keras_layer_create_from_json(MODEL, NULL, &layer), SERIN_UNSUPPORTED, "negate");
  FAILS(serin_keras_layer_create_from_json(NULL, NULL, &layer), SERIN_NULL_POINTER, "json");
  FAILS(serin_keras_layer_create_from_file("absent.keras", NULL, &layer), SERIN_IO, "absent");
  OK(serin_resolver_create(&objects));
  OK(serin_resolver_add(objects, "negate", &functions));
  OK(serin_keras_layer_create_from_json(MODEL, objects, &first));
  FAILS(serin_keras_layer_to_json(first, 4, &json), SERIN_INVALID_ARGUMENT, "2 or 3");
  OK(serin_keras_layer_to_json(first, 3, &json));
  OK(serin_keras_layer_create_from_json(json, objects, &layer));
  serin_keras_layer_free(first);
  serin_resolver_free(objects);

  OK(serin_keras_layer_info(layer, &info));
  CHECK(!strcmp(info.class_name, "Sequential") && info.version == 3);
  FAILS(serin_keras_layer_build(layer, NULL, 0, &model), SERIN_INVALID_MODEL, "kernel");
  FAILS(serin_keras_layer_set_weights(layer, "other", &kernel, 1), SERIN_NOT_FOUND, "other");
  OK(serin_keras_layer_set_weights(layer, "sum", &kernel, 1));
  OK(serin_keras_layer_weights(layer, NULL, &weights, &count));
  CHECK(count == 1 && !memcmp(weights->data, values, sizeof values));
  OK(serin_keras_layer_build(layer, &type, 1, &model));
  serin_keras_layer_free(layer);
  OK(serin_interpreter_create(model, NULL, &interpreter));
  serin_model_free(model);
  CHECK(run(interpreter, input, 2) == -43);
  serin_interpreter_free(interpreter);
}

// Every call answers NULL with a status, or with zero.

#include "check.h"

#define REFUSED(call) FAILS(call, SERIN_NULL_POINTER, "is NULL")

// With a NULL handle, and with a live one but nothing else.
static void check_calls(SerinModel *model, SerinInterpreterOptions *options, SerinInterpreter *it) {
  REFUSED(serin_model_primary_info(model, NULL));
  REFUSED(serin_model_signature_info(model, 0, NULL));
  REFUSED(serin_model_metadata_name(model, 0, NULL));
  REFUSED(serin_model_metadata(model, NULL, NULL));
  REFUSED(serin_model_constant_view(model, NULL, NULL));
  REFUSED(serin_model_limit(model, SERIN_LIMIT_RANK, NULL));
  REFUSED(serin_interpreter_options_set_isa(options, NULL));
  REFUSED(serin_interpreter_options_set_half_precision(NULL, true));
  REFUSED(serin_interpreter_options_set_signature(options, NULL));
  REFUSED(serin_interpreter_options_add_feed(options, NULL));
  REFUSED(serin_interpreter_options_add_fetch(options, NULL));
  REFUSED(serin_interpreter_options_set_resolver(options, NULL));
  REFUSED(serin_interpreter_create(model, options, NULL));
  REFUSED(serin_interpreter_input_index(it, NULL, NULL));
  REFUSED(serin_interpreter_input_info(it, 0, NULL));
  REFUSED(serin_interpreter_input_view(it, 0, NULL));
  REFUSED(serin_interpreter_input_mutable_view(it, 0, NULL));
  REFUSED(serin_interpreter_set_input(it, 0, NULL));
  REFUSED(serin_interpreter_set_input_values(it, 0, SERIN_FLOAT32, NULL, 8));
  REFUSED(serin_interpreter_set_input_strings(it, 0, NULL, 2));
  REFUSED(serin_interpreter_set_input_floats(it, 0, NULL, 2));
  REFUSED(serin_interpreter_resize_input(it, 0, NULL, 2));
  REFUSED(serin_interpreter_invoke_with(it, NULL));
  REFUSED(serin_interpreter_predict(it, NULL, NULL, 1));
  REFUSED(serin_interpreter_profile(it, 1, NULL));
  REFUSED(serin_interpreter_output_index(it, NULL, NULL));
  REFUSED(serin_interpreter_output_info(it, 0, NULL));
  REFUSED(serin_interpreter_output_view(it, 0, NULL));
  REFUSED(serin_interpreter_output_values(it, 0, SERIN_FLOAT32, NULL, 8));
  REFUSED(serin_interpreter_output_floats(it, 0, NULL, 2));
}

void test_null_arguments(void) {
  SerinModel *model = load("arithmetic");
  SerinInterpreterOptions *options;
  OK(serin_interpreter_options_create(&options));
  SerinInterpreter *interpreter = start("arithmetic", options);
  OK(serin_interpreter_invoke(interpreter));
  check_calls(NULL, NULL, NULL);
  check_calls(model, options, interpreter);
  CHECK(run(interpreter, (float[]){1, 2}, 2) == 20);
  serin_interpreter_free(interpreter);
  serin_interpreter_options_free(options);
  serin_model_free(model);

  REFUSED(serin_model_options_create(NULL));
  REFUSED(serin_model_options_set_weights(NULL, "a"));
  REFUSED(serin_model_options_set_custom_objects(NULL, NULL));
  REFUSED(serin_model_options_set_limit(NULL, SERIN_LIMIT_RANK, 1));
  REFUSED(serin_model_create_from_file(NULL, NULL, &model));
  REFUSED(serin_model_create_from_bytes(NULL, 1, NULL, &model));
  REFUSED(serin_model_create_from_buffer(NULL, 1, NULL, NULL, NULL, &model));
  REFUSED(serin_interpreter_options_create(NULL));
  REFUSED(serin_interpreter_options_set_threads(NULL, 1));
  REFUSED(serin_interpreter_create(NULL, NULL, &interpreter));
  REFUSED(serin_interpreter_select_signature(NULL, NULL));
  REFUSED(serin_interpreter_set_input_scalar_int(NULL, 0, 0));
  REFUSED(serin_interpreter_set_input_scalar_float(NULL, 0, 0));
  REFUSED(serin_interpreter_prepare(NULL));
  REFUSED(serin_interpreter_invoke(NULL));
  REFUSED(serin_interpreter_cancel(NULL));
  REFUSED(serin_interpreter_reset_state(NULL));
  REFUSED(serin_cancel_token_create(NULL));
  REFUSED(serin_cancel_token_cancel(NULL));
  REFUSED(serin_tensor_create(NULL, NULL));
  REFUSED(serin_tensor_view(NULL, NULL));
  REFUSED(serin_profile_node(NULL, 0, NULL));
  REFUSED(serin_resolver_create(NULL));
  REFUSED(serin_resolver_add(NULL, NULL, NULL));
  REFUSED(serin_node_options(NULL, NULL));
  REFUSED(serin_node_builtin_option(NULL, 0, NULL, 4));
  REFUSED(serin_node_input_info(NULL, 0, NULL));
  REFUSED(serin_node_output_info(NULL, 0, NULL));
  REFUSED(serin_node_constant_view(NULL, 0, NULL));
  REFUSED(serin_shapes_input(NULL, 0, NULL, NULL));
  REFUSED(serin_shapes_set_output(NULL, 0, NULL, 0));
  REFUSED(serin_evaluation_input_view(NULL, 0, NULL));
  REFUSED(serin_evaluation_output_mutable_view(NULL, 0, NULL));
  REFUSED(serin_evaluation_set_output(NULL, 0, NULL));
  REFUSED(serin_evaluation_check_cancelled(NULL));

  CHECK(!serin_model_signature_count(NULL) && !serin_model_metadata_count(NULL) && !serin_profile_node_count(NULL));
  CHECK(!serin_interpreter_input_count(NULL) && !serin_interpreter_output_count(NULL));
  CHECK(!serin_node_input_count(NULL) && !serin_node_output_count(NULL) && !*serin_node_name(NULL));
  CHECK(serin_set_error(NULL) == SERIN_CALLBACK);
  serin_model_options_free(NULL);
  serin_model_free(NULL);
  serin_interpreter_options_free(NULL);
  serin_interpreter_free(NULL);
  serin_cancel_token_free(NULL);
  serin_tensor_free(NULL);
  serin_profile_free(NULL);
  serin_resolver_free(NULL);
}

// Options, signatures, threads and cancellation.

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <time.h>

#include "check.h"

static void test_options(void) {
  SerinInterpreterOptions *options;
  OK(serin_interpreter_options_create(&options));
  FAILS(serin_interpreter_options_set_threads(options, -1), SERIN_INVALID_ARGUMENT, "-1");
  OK(serin_interpreter_options_set_threads(options, 2));
  OK(serin_interpreter_options_set_isa(options, "scalar"));
  OK(serin_interpreter_options_set_half_precision(options, true));

  SerinInterpreter *interpreter = start("digits", options);
  SerinProfile *profile;
  SerinNodeProfile node;
  OK(serin_interpreter_resize_input(interpreter, 0, (int64_t[]){32, 8, 8, 1}, 4));
  OK(serin_interpreter_profile(interpreter, 2, &profile));
  serin_interpreter_free(interpreter);
  OK(serin_profile_node(profile, 0, &node));
  CHECK(!strcmp(node.operator_name, "CONV_2D") && node.runs == 2 && node.nanoseconds[1] > 0 && node.macs > 0);
  FAILS(serin_profile_node(profile, serin_profile_node_count(profile), &node), SERIN_INDEX_OUT_OF_RANGE, "node");
  serin_profile_free(profile);

  SerinModel *model = load("missing");
  FAILS(serin_interpreter_create(model, options, &interpreter), SERIN_UNSUPPORTED, "FlexUnheard (node 3)");
  OK(serin_interpreter_options_add_feed(options, "a"));
  OK(serin_interpreter_options_add_fetch(options, "a"));
  OK(serin_interpreter_create(model, options, &interpreter));
  serin_interpreter_options_free(options);
  CHECK(run(interpreter, (float[]){5}, 1) == 5);
  serin_interpreter_free(interpreter);
  serin_model_free(model);
}

static void test_signatures(void) {
  SerinInterpreterOptions *options;
  OK(serin_interpreter_options_create(&options));
  OK(serin_interpreter_options_set_signature(options, "read"));
  SerinInterpreter *interpreter = start("counter", options);
  serin_interpreter_options_free(options);
  CHECK(serin_interpreter_input_count(interpreter) == 0);

  SerinTensorView added, read, amount = {(float[]){2}, 4, (int64_t[]){1}, 1, SERIN_FLOAT32};
  OK(serin_interpreter_select_signature(interpreter, "add"));
  CHECK(serin_interpreter_input_count(interpreter) == 1);
  OK(serin_interpreter_predict(interpreter, NULL, &amount, 1));
  OK(serin_interpreter_predict(interpreter, (const char *[]){"amount"}, &amount, 1));
  FAILS(serin_interpreter_predict(interpreter, NULL, NULL, 0), SERIN_INVALID_ARGUMENT, "'amount'");
  OK(serin_interpreter_output_view(interpreter, 0, &added));
  FAILS(serin_interpreter_select_signature(interpreter, "other"), SERIN_NOT_FOUND, "'add', 'read'");

  OK(serin_interpreter_select_signature(interpreter, "read"));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &read));
  CHECK(*(const float *)added.data == 4 && added.shape[0] == 1 && *(const float *)read.data == 4);

  OK(serin_interpreter_reset_state(interpreter));
  OK(serin_interpreter_select_signature(interpreter, NULL));
  CHECK(run(interpreter, (float[]){1}, 1) == 1);
  serin_interpreter_free(interpreter);
}

struct Looper {
  SerinInterpreter *interpreter;
  SerinCancelToken *token;
  SerinStatus status;
  pthread_mutex_t running;
};

static void pause_briefly(void) { nanosleep(&(struct timespec){0, 1000000}, NULL); }

static void *loop(void *argument) {
  struct Looper *looper = argument;
  pthread_mutex_lock(&looper->running);
  // The other thread's probing may be what is in the interpreter.
  do {
    looper->status = looper->token ? serin_interpreter_invoke_with(looper->interpreter, looper->token)
                                   : serin_interpreter_invoke(looper->interpreter);
  } while (looper->status == SERIN_BUSY);
  pthread_mutex_unlock(&looper->running);
  return NULL;
}

static void check_busy_then_cancel(SerinInterpreter *interpreter, SerinCancelToken *token) {
  struct Looper looper = {interpreter, token, SERIN_OK, PTHREAD_MUTEX_INITIALIZER};
  pthread_t thread;
  SerinTensorView view;
  CHECK(pthread_create(&thread, NULL, loop, &looper) == 0);
  while (serin_interpreter_input_view(interpreter, 0, &view) == SERIN_OK) pause_briefly();
  FAILS(serin_interpreter_invoke(interpreter), SERIN_BUSY, "another call");
  FAILS(serin_interpreter_set_input_scalar_int(interpreter, 0, 0), SERIN_BUSY, "another call");
  CHECK(serin_interpreter_output_count(interpreter) == 1);
  while (pthread_mutex_trylock(&looper.running) != 0) {
    OK(serin_interpreter_cancel(interpreter));
    pause_briefly();
  }
  pthread_mutex_unlock(&looper.running);
  CHECK(pthread_join(thread, NULL) == 0 && looper.status == SERIN_CANCELLED);
  CHECK(strstr(serin_last_error(), "another call"));
}

static void test_cancel(void) {
  SerinInterpreter *interpreter = start("endless", NULL);
  SerinCancelToken *running, *early;
  OK(serin_cancel_token_create(&running));
  OK(serin_cancel_token_create(&early));
  OK(serin_interpreter_set_input_scalar_int(interpreter, 0, true));
  check_busy_then_cancel(interpreter, NULL);
  check_busy_then_cancel(interpreter, running);
  OK(serin_cancel_token_cancel(early));
  FAILS(serin_interpreter_invoke_with(interpreter, early), SERIN_CANCELLED, "cancelled");
  serin_cancel_token_free(running);
  serin_cancel_token_free(early);

  OK(serin_interpreter_cancel(interpreter));
  OK(serin_interpreter_set_input_scalar_int(interpreter, 0, false));
  OK(serin_interpreter_invoke(interpreter));
  serin_interpreter_free(interpreter);
}

static void test_carries(void) {
  SerinInterpreter *interpreter = start("running_sum", NULL);
  SerinTensorView total, sum;
  OK(serin_interpreter_set_input_floats(interpreter, 1, (float[]){1, 2}, 2));
  OK(serin_interpreter_carry(interpreter, 0, 0));
  OK(serin_interpreter_carry_to(interpreter, 0, "double", "sum"));
  FAILS(serin_interpreter_carry(interpreter, 0, 1), SERIN_INVALID_ARGUMENT, "'amount'");
  FAILS(serin_interpreter_carry_to(interpreter, 0, "double", NULL), SERIN_NULL_POINTER, "input");
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &total));
  OK(serin_interpreter_invoke(interpreter));
  CHECK(((const float *)total.data)[1] == 4);

  OK(serin_interpreter_select_signature(interpreter, "double"));
  OK(serin_interpreter_input_view(interpreter, 0, &sum));
  CHECK(sum.data == total.data);
  serin_interpreter_free(interpreter);
}

static void test_reasons_for_no_fusion(void) {
  SerinInterpreter *interpreter = start("strings", NULL);
  SerinProfile *profile;
  OK(serin_interpreter_profile(interpreter, 1, &profile));
  CHECK(strstr(serin_profile_not_fused(profile, 0), "depend on data"));
  CHECK(!serin_profile_not_fused(profile, 1) && !serin_profile_not_fused(NULL, 0));
  serin_profile_free(profile);
  serin_interpreter_free(interpreter);
}

void test_interpreters(void) {
  test_carries();
  test_reasons_for_no_fusion();
  test_options();
  test_signatures();
  test_cancel();
}

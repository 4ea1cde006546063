// Load handlers, and loads and invokes in the background.

#define _POSIX_C_SOURCE 200809L
#include <semaphore.h>
#include <time.h>

#include "check.h"

typedef struct {
  sem_t done;
  SerinStatus status;
  SerinModel *model;
} Outcome;

static void on_load(void *outcome, SerinStatus status, SerinModel *model) {
  ((Outcome *)outcome)->status = status;
  ((Outcome *)outcome)->model = model;
  sem_post(&((Outcome *)outcome)->done);
}

static void on_invoke(void *outcome, SerinStatus status) { on_load(outcome, status, NULL); }

static SerinStatus await(Outcome *outcome) {
  CHECK(!sem_wait(&outcome->done));
  return outcome->status;
}

static bool is_stored(void *folder, const char *url) { return folder && !strncmp(url, "store://", 8); }

// Serves the folder of the test models to whoever has the key.
static SerinStatus fetch(void *folder, SerinRequest *request) {
  const char *name, *value;
  char path[4096], bytes[4096];
  if (serin_request_header(request, 0, &name, &value) || strcmp(value, "open")) return serin_set_error("no key");
  snprintf(path, sizeof path, "%s%s", (const char *)folder, strrchr(serin_request_url(request), '/'));
  FILE *file = fopen(path, "rb");
  if (!file) return serin_set_error("no such file");
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  OK(serin_request_set_size(request, size));
  return serin_request_write(request, bytes, size);
}

static void on_progress(void *last, double fraction, uint64_t bytes) { *(double *)last = bytes ? fraction : 0; }

void test_load_handlers(void) {
  static char folder[4096];
  snprintf(folder, sizeof folder, "%s", model_path("any"));
  *strrchr(folder, '/') = '\0';
  const SerinLoadHandler handler = {.user_data = folder, .matches = is_stored, .fetch = fetch};
  SerinModelOptions *options;
  SerinModel *model;
  static Outcome outcome;
  CHECK(!sem_init(&outcome.done, 0, 0));
  double fraction = 0;
  OK(serin_model_options_create(&options));
  OK(serin_model_options_add_handler(options, "store", &handler));
  FAILS(serin_model_create_from_url("store://a/model.json", options, NULL, &model), SERIN_IO, "no key");
  OK(serin_model_options_set_header(options, "Key", "open"));
  OK(serin_model_options_set_progress(options, on_progress, NULL, &fraction));
  OK(serin_model_create_async("store://a/model.json", options, NULL, on_load, &outcome));
  OK(serin_model_options_add_handler(options, "twin", &handler));
  FAILS(serin_model_create_from_url("store://a/model.json", options, NULL, &model), SERIN_INVALID_ARGUMENT, "twin");
  serin_model_options_free(options);
  OK(await(&outcome));
  CHECK(fraction == 1 && !strcmp(serin_model_version(outcome.model), "175.12"));
  SerinInterpreter *interpreter;
  OK(serin_interpreter_create(outcome.model, NULL, &interpreter));
  serin_model_free(outcome.model);
  CHECK(run(interpreter, (const float[]){1, 2}, 2) == 7);
  serin_interpreter_free(interpreter);
}

void test_background(void) {
  static Outcome outcome;
  CHECK(!sem_init(&outcome.done, 0, 0));
  SerinCancelToken *token;
  SerinInterpreter *fixed = start("fixed", NULL), *endless = start("endless", NULL);
  OK(serin_interpreter_invoke_async(fixed, NULL, on_invoke, &outcome));
  OK(await(&outcome));
  serin_interpreter_free(fixed);

  OK(serin_cancel_token_create(&token));
  OK(serin_interpreter_set_input_scalar_int(endless, 0, 1));
  OK(serin_interpreter_invoke_async(endless, token, on_invoke, &outcome));
  FAILS(serin_interpreter_invoke_async(endless, NULL, on_invoke, &outcome), SERIN_BUSY, "another call");
  OK(serin_cancel_token_cancel(token));
  CHECK(await(&outcome) == SERIN_CANCELLED);
  OK(serin_interpreter_invoke_async(endless, NULL, on_invoke, &outcome));
  serin_interpreter_free(endless);
  CHECK(await(&outcome) == SERIN_CANCELLED);

  OK(serin_model_create_async(model_path("fixed"), NULL, token, on_load, &outcome));
  serin_cancel_token_free(token);
  CHECK(await(&outcome) == SERIN_CANCELLED && !outcome.model);
  // Lets the threads end, so that a leak checker sees nothing of them.
  nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
}

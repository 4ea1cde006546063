// What the C client's tests share.
#ifndef CHECK_H
#define CHECK_H

#include <serin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                                     \
  do {                                                                                                       \
    if (!(condition)) {                                                                                      \
      fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, serin_last_error()); \
      exit(1);                                                                                               \
    }                                                                                                        \
  } while (0)

#define OK(call) CHECK((call) == SERIN_OK)

// The call gives this status, with these words in its message.
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(serin_last_error(), words))

// The models are those of tests/support/models.rs. The path is valid until the next call.
const char *model_path(const char *name);
SerinModel *load(const char *name);
// An interpreter whose model has been freed already.
SerinInterpreter *start(const char *name, const SerinInterpreterOptions *options);
// Sets the first input, invokes, and returns the first value of the first output.
float run(SerinInterpreter *interpreter, const float *input, size_t count);

void test_language_models(void);
void test_models(void);
void test_tensors(void);
void test_interpreters(void);
void test_operators(void);
void test_keras(void);
void test_load_handlers(void);
void test_background(void);
void test_pipelines(void);
void test_null_arguments(void);

#endif

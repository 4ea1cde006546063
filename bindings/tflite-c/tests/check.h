// What the client's tests share.

#pragma once

#include <string.h>

#include "tensorflow/lite/c/c_api.h"

#define EXPECT(...) expect(__VA_ARGS__, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == kTfLiteOk)
#define FAILS(call, text) EXPECT((message[0] = 0, (call) != kTfLiteOk) && strstr(message, text))
#define REFUSED(call, text) EXPECT((message[0] = 0, !(call)) && strstr(message, text))

// The last that a reporter got.
extern char message[1024];

void expect(bool holds, const char* file, int line);
// Options whose reporter fills `message`.
TfLiteInterpreterOptions* new_options(void);
// Deletes the model and the options at once, as the API allows.
TfLiteInterpreter* open_with(const char* path, TfLiteInterpreterOptions*);

const TfLiteRegistration* scale_registration(void);
const TfLiteRegistration* idle_registration(void);
void test_delegates(void);

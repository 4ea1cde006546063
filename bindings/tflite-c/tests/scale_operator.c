// A custom operator as apps write them for TensorFlow Lite, which reads the structs of its common.h directly.

#include <stdlib.h>
#include <string.h>

#include "tensorflow/lite/c/common.h"

static void* init(TfLiteContext* context, const char* options, size_t size) {
  (void)context;
  return memcpy(malloc(size), options, size);
}

static void release(TfLiteContext* context, void* factor) {
  (void)context;
  free(factor);
}

static TfLiteStatus prepare(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteTensor* x = &context->tensors[node->inputs->data[0]];
  if (x->dims->size != 1) {
    context->ReportError(context, "wants rank 1, got %d", x->dims->size);
    return kTfLiteError;
  }
  return context->ResizeTensor(context, &context->tensors[node->outputs->data[0]], TfLiteIntArrayCopy(x->dims));
}

static TfLiteStatus invoke(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteTensor *x = &context->tensors[node->inputs->data[0]], *y = &context->tensors[node->outputs->data[0]];
  const float factor = *(float*)node->user_data;
  for (size_t i = 0; i < y->bytes / sizeof(float); i++) y->data.f[i] = x->data.f[i] * factor;
  return kTfLiteOk;
}

const TfLiteRegistration* scale_registration(void) {
  static const TfLiteRegistration registration = {.init = init, .free = release, .prepare = prepare, .invoke = invoke};
  return &registration;
}

static TfLiteStatus do_nothing(TfLiteContext* context, TfLiteNode* node) {
  (void)context;
  (void)node;
  return kTfLiteOk;
}

const TfLiteRegistration* idle_registration(void) {
  static const TfLiteRegistration registration = {.prepare = prepare, .invoke = do_nothing};
  return &registration;
}

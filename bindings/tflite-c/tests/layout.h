// The structs of TensorFlow Lite's common.h that bindings and operators reach into.

#pragma once

#include "tensorflow/lite/c/c_api.h"

enum { kTfLiteMmapRo = 1, kTfLiteDynamic = 4 };

typedef struct {
  int size;
  int data[];
} TfLiteIntArray;

TfLiteIntArray* TfLiteIntArrayCopy(const TfLiteIntArray*);

struct TfLiteTensor {
  TfLiteType type;
  void* data;
  TfLiteIntArray* dims;
  TfLiteQuantizationParams params;
  int allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  TfLiteDelegate* delegate;
  int buffer_handle;
  bool data_is_stale, is_variable;
  struct {
    int type;
    void* params;
  } quantization;
  void* sparsity;
  const TfLiteIntArray* dims_signature;
};

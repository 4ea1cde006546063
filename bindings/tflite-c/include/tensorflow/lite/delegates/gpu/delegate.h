// Stand-ins for the GPU delegates of Android and Linux. No option is read: the model runs on the CPU, with a warning.
// Binding a buffer fails with a message.

#ifndef SERIN_TFLITE_GPU_DELEGATE_H
#define SERIN_TFLITE_GPU_DELEGATE_H

#include "../../c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

enum TfLiteGpuInferenceUsage {
  TFLITE_GPU_INFERENCE_PREFERENCE_FAST_SINGLE_ANSWER,
  TFLITE_GPU_INFERENCE_PREFERENCE_SUSTAINED_SPEED,
  TFLITE_GPU_INFERENCE_PREFERENCE_BALANCED,
};

enum TfLiteGpuInferencePriority {
  TFLITE_GPU_INFERENCE_PRIORITY_AUTO,
  TFLITE_GPU_INFERENCE_PRIORITY_MAX_PRECISION,
  TFLITE_GPU_INFERENCE_PRIORITY_MIN_LATENCY,
  TFLITE_GPU_INFERENCE_PRIORITY_MIN_MEMORY_USAGE,
};

enum TfLiteGpuExperimentalFlags {
  TFLITE_GPU_EXPERIMENTAL_FLAGS_NONE = 0,
  TFLITE_GPU_EXPERIMENTAL_FLAGS_ENABLE_QUANT = 1,
  TFLITE_GPU_EXPERIMENTAL_FLAGS_CL_ONLY = 2,
  TFLITE_GPU_EXPERIMENTAL_FLAGS_GL_ONLY = 4,
  TFLITE_GPU_EXPERIMENTAL_FLAGS_ENABLE_SERIALIZATION = 8,
};

typedef struct {
  int32_t is_precision_loss_allowed;
  int32_t inference_preference;
  int32_t inference_priority1;
  int32_t inference_priority2;
  int32_t inference_priority3;
  int64_t experimental_flags;
  int32_t max_delegated_partitions;
  const char* serialization_dir;
  const char* model_token;
} TfLiteGpuDelegateOptionsV2;

TfLiteGpuDelegateOptionsV2 TfLiteGpuDelegateOptionsV2Default(void);
TfLiteDelegate* TfLiteGpuDelegateV2Create(const TfLiteGpuDelegateOptionsV2*);
TfLiteDelegate* TfLiteGpuDelegateV2CreateAsync(const TfLiteGpuDelegateOptionsV2*);
void TfLiteGpuDelegateV2Delete(TfLiteDelegate*);
TfLiteStatus TfLiteGpuDelegateV2BindInputBuffer(TfLiteDelegate*, int input, unsigned buffer);
TfLiteStatus TfLiteGpuDelegateV2BindOutputBuffer(TfLiteDelegate*, int output, unsigned buffer);

// The older delegate for OpenGL.

enum TfLiteGlObjectType { TFLITE_GL_OBJECT_TYPE_FASTEST, TFLITE_GL_OBJECT_TYPE_TEXTURE, TFLITE_GL_OBJECT_TYPE_BUFFER };

typedef struct {
  int32_t precision_loss_allowed;
  int32_t preferred_gl_object_type;
  int32_t dynamic_batch_enabled;
  int32_t inline_parameters;
} TfLiteGlCompileOptions;

typedef struct {
  const uint8_t* metadata;
  TfLiteGlCompileOptions compile_options;
} TfLiteGpuDelegateOptions;

TfLiteGpuDelegateOptions TfLiteGpuDelegateOptionsDefault(void);
TfLiteDelegate* TfLiteGpuDelegateCreate(const TfLiteGpuDelegateOptions*);
void TfLiteGpuDelegateDelete(TfLiteDelegate*);
TfLiteStatus TfLiteGpuDelegateBindBufferToTensor(TfLiteDelegate*, unsigned buffer, int tensor);

// The older delegate for OpenCL.

TfLiteDelegate* TfLiteGpuDelegateCreate_New(const void* options);
void TfLiteGpuDelegateDelete_New(TfLiteDelegate*);

#ifdef __cplusplus
}
#endif

#endif

// A stand-in for the Metal delegate. No option is read: the model runs on the CPU, with a warning.

#ifndef SERIN_TFLITE_METAL_DELEGATE_H
#define SERIN_TFLITE_METAL_DELEGATE_H

#include "../../c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TFLGpuDelegateWaitTypePassive,
  TFLGpuDelegateWaitTypeActive,
  TFLGpuDelegateWaitTypeDoNotWait,
  TFLGpuDelegateWaitTypeAggressive,
} TFLGpuDelegateWaitType;

typedef struct {
  bool allow_precision_loss;
  TFLGpuDelegateWaitType wait_type;
  bool enable_quantization;
} TFLGpuDelegateOptions;

TFLGpuDelegateOptions TFLGpuDelegateOptionsDefault(void);
TfLiteDelegate* TFLGpuDelegateCreate(const TFLGpuDelegateOptions*);
void TFLGpuDelegateDelete(TfLiteDelegate*);

// Fails with a message.
#ifdef __OBJC__
bool TFLGpuDelegateBindMetalBufferToTensor(TfLiteDelegate*, int tensor, id buffer);
#else
bool TFLGpuDelegateBindMetalBufferToTensor(TfLiteDelegate*, int tensor, void* buffer);
#endif

#ifdef __cplusplus
}
#endif

#endif

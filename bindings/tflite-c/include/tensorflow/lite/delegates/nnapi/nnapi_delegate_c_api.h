// A stand-in for the NNAPI delegate. No option is read: the model runs on the CPU, with a warning.

#ifndef SERIN_TFLITE_NNAPI_DELEGATE_H
#define SERIN_TFLITE_NNAPI_DELEGATE_H

#include "../../c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TfLiteNnapiDelegateOptions {
  enum ExecutionPreference { kUndefined = -1, kLowPower, kFastSingleAnswer, kSustainedSpeed } execution_preference;
  const char* accelerator_name;
  const char* cache_dir;
  const char* model_token;
  int disallow_nnapi_cpu;
  int allow_fp16;
  int max_number_delegated_partitions;
  void* nnapi_support_library_handle;
} TfLiteNnapiDelegateOptions;

TfLiteNnapiDelegateOptions TfLiteNnapiDelegateOptionsDefault(void);
TfLiteDelegate* TfLiteNnapiDelegateCreate(const TfLiteNnapiDelegateOptions*);
void TfLiteNnapiDelegateDelete(TfLiteDelegate*);

#ifdef __cplusplus
}
#endif

#endif

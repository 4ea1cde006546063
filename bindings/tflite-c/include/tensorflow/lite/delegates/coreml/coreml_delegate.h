// A stand-in for the Core ML delegate. No option is read: the model runs on the CPU, with a warning.

#ifndef SERIN_TFLITE_COREML_DELEGATE_H
#define SERIN_TFLITE_COREML_DELEGATE_H

#include "../../c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TfLiteCoreMlDelegateDevicesWithNeuralEngine,
  TfLiteCoreMlDelegateAllDevices,
} TfLiteCoreMlDelegateEnabledDevices;

typedef struct {
  TfLiteCoreMlDelegateEnabledDevices enabled_devices;
  int coreml_version;
  int max_delegated_partitions;
  int min_nodes_per_partition;
} TfLiteCoreMlDelegateOptions;

TfLiteDelegate* TfLiteCoreMlDelegateCreate(const TfLiteCoreMlDelegateOptions*);
void TfLiteCoreMlDelegateDelete(TfLiteDelegate*);

#ifdef __cplusplus
}
#endif

#endif

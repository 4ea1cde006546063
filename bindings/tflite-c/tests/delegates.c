// Delegates, as bindings ask for them. The headers come by both TensorFlow Lite's paths and LiteRT's.

#include "check.h"
#include "tensorflow/lite/delegates/coreml/coreml_delegate.h"
#include "tensorflow/lite/delegates/external/external_delegate.h"
#include "tensorflow/lite/delegates/gpu/gl_delegate.h"
#include "tensorflow/lite/delegates/gpu/metal_delegate.h"
#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"
#include "tflite/delegates/gpu/delegate.h"
#include "tflite/delegates/nnapi/nnapi_delegate_c_api.h"

static void expect_the_right_result(TfLiteInterpreter* it) {
  OK(TfLiteInterpreterAllocateTensors(it));
  OK(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(it, 0), (float[]){1, 2}, 2 * sizeof(float)));
  OK(TfLiteInterpreterInvoke(it));
  EXPECT(TfLiteInterpreterGetOutputTensor(it, 0)->data.f[1] == 40);
}

// Gives the delegate first in the options, then to the interpreter. An empty warning means none.
static void expect_the_cpu(TfLiteDelegate* delegate, void (*delete)(TfLiteDelegate*), const char* warning) {
  delegate->flags |= kTfLiteDelegateFlagsAllowDynamicTensors;
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsSetEnableDelegateFallback(options, false);
  TfLiteInterpreterOptionsAddDelegate(options, delegate);
  message[0] = 0;
  TfLiteInterpreter* it = open_with("arithmetic.tflite", options);
  EXPECT(*warning ? strstr(message, warning) == message : !*message);
  expect_the_right_result(it);

  message[0] = 0;
  OK(TfLiteInterpreterModifyGraphWithDelegate(it, delegate));
  EXPECT(*warning ? strstr(message, warning) == message : !*message);
  TfLiteSetAllowBufferHandleOutput(it, true);
  expect_the_right_result(it);
  TfLiteInterpreterDelete(it);
  delete(delegate);
}

// An interpreter warns of a later delegate that asks for half precision, unless its own options allowed that.
static bool stays_in_single_precision(const TfLiteXNNPackDelegateOptions* first) {
  TfLiteXNNPackDelegateOptions asking = TfLiteXNNPackDelegateOptionsDefault();
  asking.flags |= TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16;
  TfLiteDelegate* delegates[] = {TfLiteXNNPackDelegateCreate(first), TfLiteXNNPackDelegateCreate(&asking)};
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsAddDelegate(options, delegates[0]);
  TfLiteInterpreter* it = open_with("arithmetic.tflite", options);
  message[0] = 0;
  OK(TfLiteInterpreterModifyGraphWithDelegate(it, delegates[1]));
  expect_the_right_result(it);
  TfLiteInterpreterDelete(it);
  TfLiteXNNPackDelegateDelete(delegates[0]);
  TfLiteXNNPackDelegateDelete(delegates[1]);
  return strstr(message, "stays in single precision") != NULL;
}

static void only_its_flag_allows_half_precision(void) {
  TfLiteXNNPackDelegateOptions options = TfLiteXNNPackDelegateOptionsDefault();
  EXPECT(stays_in_single_precision(&options));
  options.flags |= TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16;
  EXPECT(!stays_in_single_precision(&options));

  // Newer headers have the flags in the third word.
  options = TfLiteXNNPackDelegateOptionsDefault();
  memcpy((char*)&options + 2 * sizeof(uint32_t), &(uint32_t){TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16}, sizeof(uint32_t));
  EXPECT(!stays_in_single_precision(&options));

  // What follows a binding's shorter struct is not flags.
  memset(&options, 0xff, sizeof options);
  EXPECT(stays_in_single_precision(&options));
}

static void xnnpack_needs_no_warning(void) {
  TfLiteXNNPackDelegateOptions options = TfLiteXNNPackDelegateOptionsDefault();
  options.num_threads = 2;
  options.flags |= TFLITE_XNNPACK_DELEGATE_FLAG_QS8;
  expect_the_cpu(TfLiteXNNPackDelegateCreate(&options), TfLiteXNNPackDelegateDelete, "");
  expect_the_cpu(TfLiteXNNPackDelegateCreate(NULL), TfLiteXNNPackDelegateDelete, "");
}

static void a_gpu_becomes_the_cpu(void) {
  const char* warning = "warning: the GPU delegate is not used";
  const TfLiteGpuDelegateOptionsV2 options = TfLiteGpuDelegateOptionsV2Default();
  EXPECT(options.experimental_flags == TFLITE_GPU_EXPERIMENTAL_FLAGS_ENABLE_QUANT);
  EXPECT(options.max_delegated_partitions == 1 && !options.model_token);
  expect_the_cpu(TfLiteGpuDelegateV2Create(&options), TfLiteGpuDelegateV2Delete, warning);
  expect_the_cpu(TfLiteGpuDelegateV2CreateAsync(NULL), TfLiteGpuDelegateV2Delete, warning);

  const TfLiteGpuDelegateOptions gl = TfLiteGpuDelegateOptionsDefault();
  expect_the_cpu(TfLiteGpuDelegateCreate(&gl), TfLiteGpuDelegateDelete, warning);
  expect_the_cpu(TfLiteGpuDelegateCreate_New(NULL), TfLiteGpuDelegateDelete_New, warning);

  const TFLGpuDelegateOptions metal = TFLGpuDelegateOptionsDefault();
  EXPECT(metal.enable_quantization && metal.wait_type == TFLGpuDelegateWaitTypePassive);
  expect_the_cpu(TFLGpuDelegateCreate(&metal), TFLGpuDelegateDelete, warning);
}

static void no_gpu_buffer_can_be_bound(void) {
  TfLiteDelegate* gpu = TfLiteGpuDelegateV2Create(NULL);
  EXPECT(TfLiteGpuDelegateV2BindInputBuffer(gpu, 0, 1) == kTfLiteError);
  EXPECT(TfLiteGpuDelegateV2BindOutputBuffer(gpu, 0, 1) == kTfLiteError);
  EXPECT(TfLiteGpuDelegateBindBufferToTensor(gpu, 1, 0) == kTfLiteError);
  EXPECT(!TFLGpuDelegateBindMetalBufferToTensor(gpu, 0, NULL));
  TfLiteGpuDelegateV2Delete(gpu);
}

static void other_accelerators_become_the_cpu(void) {
  const TfLiteCoreMlDelegateOptions core_ml = {.enabled_devices = TfLiteCoreMlDelegateAllDevices};
  expect_the_cpu(TfLiteCoreMlDelegateCreate(&core_ml), TfLiteCoreMlDelegateDelete, "warning: the Core ML");

  const TfLiteNnapiDelegateOptions nnapi = TfLiteNnapiDelegateOptionsDefault();
  EXPECT(nnapi.execution_preference == kUndefined && nnapi.max_number_delegated_partitions == 3);
  EXPECT(!nnapi.nnapi_support_library_handle);
  expect_the_cpu(TfLiteNnapiDelegateCreate(&nnapi), TfLiteNnapiDelegateDelete, "warning: the NNAPI");

  TfLiteExternalDelegateOptions external = TfLiteExternalDelegateOptionsDefault("libvendor.so");
  for (int i = 0; i < kExternalDelegateMaxOptions; i++) OK(external.insert(&external, "key", "value"));
  EXPECT(TfLiteExternalDelegateOptionsInsert(&external, "key", "value") == kTfLiteError);
  expect_the_cpu(TfLiteExternalDelegateCreate(&external), TfLiteExternalDelegateDelete, "warning: the external");
}

static void another_librarys_delegate_is_refused(void) {
  TfLiteDelegate other = {.data_ = &other};
  TfLiteInterpreterOptions* options = new_options();
  TfLiteInterpreterOptionsAddDelegate(options, &other);
  REFUSED(open_with("arithmetic.tflite", options), "another library");

  TfLiteInterpreter* it = open_with("arithmetic.tflite", new_options());
  EXPECT(TfLiteInterpreterModifyGraphWithDelegate(it, &other) == kTfLiteApplicationError);
  FAILS(TfLiteInterpreterModifyGraphWithDelegate(it, NULL), "NULL");
  expect_the_right_result(it);
  TfLiteInterpreterDelete(it);
}

void test_delegates(void) {
  xnnpack_needs_no_warning();
  only_its_flag_allows_half_precision();
  a_gpu_becomes_the_cpu();
  no_gpu_buffer_can_be_bound();
  other_accelerators_become_the_cpu();
  another_librarys_delegate_is_refused();
}

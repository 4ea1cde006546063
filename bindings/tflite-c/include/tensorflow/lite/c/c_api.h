// The part of the TensorFlow Lite C API that Serin's drop-in has. Apps may keep TensorFlow Lite's own headers instead.
// docs/from-litert.md gives the differences.

#ifndef SERIN_TFLITE_C_API_H
#define SERIN_TFLITE_C_API_H

#include <stdarg.h>

#include "../core/c/c_api_types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TfLiteModel TfLiteModel;
typedef struct TfLiteInterpreterOptions TfLiteInterpreterOptions;
typedef struct TfLiteInterpreter TfLiteInterpreter;
typedef struct TfLiteSignatureRunner TfLiteSignatureRunner;

typedef void (*TfLiteErrorReporter)(void* user_data, const char* format, va_list arguments);

const char* TfLiteVersion(void);
const char* TfLiteExtensionApisVersion(void);
int TfLiteSchemaVersion(void);

// The data or the file must stay, unchanged, until the model and all its interpreters are deleted.
TfLiteModel* TfLiteModelCreate(const void* data, size_t size);
TfLiteModel* TfLiteModelCreateWithErrorReporter(const void* data, size_t size, TfLiteErrorReporter, void* user_data);
TfLiteModel* TfLiteModelCreateFromFile(const char* path);
TfLiteModel* TfLiteModelCreateFromFileWithErrorReporter(const char* path, TfLiteErrorReporter, void* user_data);
void TfLiteModelDelete(TfLiteModel*);

TfLiteInterpreterOptions* TfLiteInterpreterOptionsCreate(void);
TfLiteInterpreterOptions* TfLiteInterpreterOptionsCopy(const TfLiteInterpreterOptions*);
void TfLiteInterpreterOptionsDelete(TfLiteInterpreterOptions*);
void TfLiteInterpreterOptionsSetNumThreads(TfLiteInterpreterOptions*, int32_t threads);
void TfLiteInterpreterOptionsSetErrorReporter(TfLiteInterpreterOptions*, TfLiteErrorReporter, void* user_data);
TfLiteStatus TfLiteInterpreterOptionsEnableCancellation(TfLiteInterpreterOptions*, bool enable);
void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions*, bool enable);
// A delegate from another library fails the interpreter's creation.
void TfLiteInterpreterOptionsAddDelegate(TfLiteInterpreterOptions*, TfLiteDelegate*);
void TfLiteInterpreterOptionsSetEnableDelegateFallback(TfLiteInterpreterOptions*, bool enable);
void TfLiteInterpreterOptionsAddCustomOp(TfLiteInterpreterOptions*, const char* name, const TfLiteRegistration*,
                                         int32_t min_version, int32_t max_version);
void TfLiteInterpreterOptionsAddBuiltinOp(TfLiteInterpreterOptions*, TfLiteBuiltinOperator, const TfLiteRegistration*,
                                          int32_t min_version, int32_t max_version);

#define TFLITE_XNNPACK_DELEGATE_FLAG_QS8 0x1
#define TFLITE_XNNPACK_DELEGATE_FLAG_QU8 0x2
#define TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16 0x4
#define TFLITE_XNNPACK_DELEGATE_FLAG_DYNAMIC_FULLY_CONNECTED 0x8
#define TFLITE_XNNPACK_DELEGATE_FLAG_VARIABLE_OPERATORS 0x10
#define TFLITE_XNNPACK_DELEGATE_FLAG_TRANSIENT_INDIRECTION_BUFFER 0x20
#define TFLITE_XNNPACK_DELEGATE_FLAG_ENABLE_LATEST_OPERATORS 0x40
#define TFLITE_XNNPACK_DELEGATE_FLAG_ENABLE_SUBGRAPH_RESHAPING 0x80

// Only the thread count is read, and FORCE_FP16 if it was added with `|=` to the default options' flags.
typedef struct {
  int32_t num_threads;
  uint32_t flags;
  void* weights_cache;
  bool handle_variable_ops;
} TfLiteXNNPackDelegateOptions;

TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault(void);
TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions*);
void TfLiteXNNPackDelegateDelete(TfLiteDelegate*);
// False: the interpreters of a model always share its packed weights, with no cache to choose.
bool TfLiteXNNPackDelegateCanUseInMemoryWeightCacheProvider(void);
const char* TfLiteXNNPackDelegateInMemoryFilePath(void);

// The model and the options, which may be NULL, can be deleted at once.
TfLiteInterpreter* TfLiteInterpreterCreate(const TfLiteModel*, const TfLiteInterpreterOptions*);
void TfLiteInterpreterDelete(TfLiteInterpreter*);
int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter*);
int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter*);
// A tensor keeps its address for as long as the interpreter lives.
TfLiteTensor* TfLiteInterpreterGetInputTensor(const TfLiteInterpreter*, int32_t index);
const TfLiteTensor* TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter*, int32_t index);
// A tensor's position among all those of the graph, or -1.
int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter*, int32_t index);
int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter*, int32_t index);
int32_t TfLiteInterpreterGetVariableTensorCount(const TfLiteInterpreter*);
// The model stays on the CPU, with the threads that it has. A delegate from another library is an application error.
TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter*, TfLiteDelegate*);
void TfLiteSetAllowBufferHandleOutput(const TfLiteInterpreter*, bool allow);
TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter*, int32_t index, const int* dims, int32_t rank);
// Needed before the first invoke, and after a resize.
TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter*);
TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter*);
TfLiteStatus TfLiteInterpreterCancel(const TfLiteInterpreter*);
TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter*);
int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter*);
const char* TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter*, int32_t index);
TfLiteSignatureRunner* TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter*, const char* key);

void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner*);
size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner*);
size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner*);
const char* TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner*, int32_t index);
const char* TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner*, int32_t index);
TfLiteTensor* TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner*, const char* name);
const TfLiteTensor* TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner*, const char* name);
TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner*, const char* name, const int* dims,
                                                    int32_t rank);
TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner*);
TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner*);
TfLiteStatus TfLiteSignatureRunnerCancel(TfLiteSignatureRunner*);

TfLiteType TfLiteTensorType(const TfLiteTensor*);
const char* TfLiteTensorName(const TfLiteTensor*);
int32_t TfLiteTensorNumDims(const TfLiteTensor*);
int32_t TfLiteTensorDim(const TfLiteTensor*, int32_t index);
size_t TfLiteTensorByteSize(const TfLiteTensor*);
TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor*);
// NULL until tensors are allocated. It then holds until a resize or, where the data decides the size, an invoke.
void* TfLiteTensorData(const TfLiteTensor*);
TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor*, const void* data, size_t size);
TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor*, void* data, size_t size);
// Sets the byte size of a dynamic tensor, such as an input of strings.
TfLiteStatus TfLiteTensorRealloc(size_t size, TfLiteTensor*);

TfLiteIntArray* TfLiteIntArrayCreate(int size);
TfLiteIntArray* TfLiteIntArrayCopy(const TfLiteIntArray*);
void TfLiteIntArrayFree(TfLiteIntArray*);

#ifdef __cplusplus
}
#endif

#endif

// The types of the TensorFlow Lite C API, with the layouts that bindings and custom operators reach into.

#ifndef SERIN_TFLITE_C_API_TYPES_H
#define SERIN_TFLITE_C_API_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TfLiteStatus {
  kTfLiteOk = 0,
  kTfLiteError = 1,
  kTfLiteDelegateError = 2,
  kTfLiteApplicationError = 3,
  kTfLiteDelegateDataNotFound = 4,
  kTfLiteDelegateDataWriteError = 5,
  kTfLiteDelegateDataReadError = 6,
  kTfLiteUnresolvedOps = 7,
  kTfLiteCancelled = 8,
  kTfLiteOutputShapeNotKnown = 9,
} TfLiteStatus;

typedef enum {
  kTfLiteNoType, kTfLiteFloat32, kTfLiteInt32, kTfLiteUInt8, kTfLiteInt64, kTfLiteString, kTfLiteBool, kTfLiteInt16,
  kTfLiteComplex64, kTfLiteInt8, kTfLiteFloat16, kTfLiteFloat64, kTfLiteComplex128, kTfLiteUInt64, kTfLiteResource,
  kTfLiteVariant, kTfLiteUInt32, kTfLiteUInt16, kTfLiteInt4, kTfLiteBFloat16, kTfLiteInt2, kTfLiteUInt4,
  kTfLiteFloat8E4M3FN, kTfLiteFloat8E5M2,
} TfLiteType;

// An operator's number in the schema. The drop-in replaces no builtin, so only this one has a name.
typedef int32_t TfLiteBuiltinOperator;
enum { kTfLiteBuiltinCustom = 32 };

typedef struct TfLiteContext TfLiteContext;
typedef struct TfLiteDelegate TfLiteDelegate;
typedef struct TfLiteRegistration TfLiteRegistration;
typedef TfLiteDelegate TfLiteOpaqueDelegate;

// Both kinds of array come from malloc.
typedef struct TfLiteIntArray {
  int size;
  int data[];
} TfLiteIntArray;

typedef struct TfLiteFloatArray {
  int size;
  float data[];
} TfLiteFloatArray;

// A real number is `scale * (value - zero_point)`.
typedef struct TfLiteQuantizationParams {
  float scale;
  int32_t zero_point;
} TfLiteQuantizationParams;

// The same, for each index along one dimension.
typedef struct TfLiteAffineQuantization {
  TfLiteFloatArray* scale;
  TfLiteIntArray* zero_point;
  int32_t quantized_dimension;
} TfLiteAffineQuantization;

typedef enum TfLiteQuantizationType { kTfLiteNoQuantization, kTfLiteAffineQuantization } TfLiteQuantizationType;

typedef struct TfLiteQuantization {
  TfLiteQuantizationType type;
  // NULL, or a TfLiteAffineQuantization.
  void* params;
} TfLiteQuantization;

typedef struct TfLiteFloat16 { uint16_t data; } TfLiteFloat16;
typedef struct TfLiteBFloat16 { uint16_t data; } TfLiteBFloat16;
typedef struct TfLiteComplex64 { float re, im; } TfLiteComplex64;
typedef struct TfLiteComplex128 { double re, im; } TfLiteComplex128;

typedef union TfLitePtrUnion {
  void* data;
  char* raw;
  const char* raw_const;
  bool* b;
  int8_t* int8;
  uint8_t* uint8;
  int16_t* i16;
  uint16_t* ui16;
  int32_t* i32;
  uint32_t* u32;
  int64_t* i64;
  uint64_t* u64;
  TfLiteFloat16* f16;
  TfLiteBFloat16* bf16;
  float* f;
  double* f64;
  TfLiteComplex64* c64;
  TfLiteComplex128* c128;
} TfLitePtrUnion;

// A tensor owns its data, which comes from malloc, only if it is dynamic.
typedef enum TfLiteAllocationType {
  kTfLiteMemNone, kTfLiteMmapRo, kTfLiteArenaRw, kTfLiteArenaRwPersistent, kTfLiteDynamic, kTfLitePersistentRo,
  kTfLiteCustom, kTfLiteVariantObject,
} TfLiteAllocationType;

typedef int TfLiteBufferHandle;
enum { kTfLiteNullBufferHandle = -1 };

typedef struct TfLiteTensor {
  TfLiteType type;
  TfLitePtrUnion data;
  TfLiteIntArray* dims;
  TfLiteQuantizationParams params;
  TfLiteAllocationType allocation_type;
  size_t bytes;
  // The library's own.
  const void* allocation;
  const char* name;
  TfLiteDelegate* delegate;
  TfLiteBufferHandle buffer_handle;
  bool data_is_stale;
  bool is_variable;
  TfLiteQuantization quantization;
  struct TfLiteSparsity* sparsity;
  // The declared shape, with -1 for a free dimension.
  const TfLiteIntArray* dims_signature;
} TfLiteTensor;

// What a node has among its inputs for one that is absent.
#define kTfLiteOptionalTensor (-1)

typedef struct TfLiteNode {
  // Positions among the context's tensors.
  TfLiteIntArray* inputs;
  TfLiteIntArray* outputs;
  TfLiteIntArray* intermediates;
  TfLiteIntArray* temporaries;
  // What the operator's `init` returned.
  void* user_data;
  void* builtin_data;
  const void* custom_initial_data;
  int custom_initial_data_size;
  TfLiteDelegate* delegate;
  bool might_have_side_effect;
} TfLiteNode;

// The start of a custom operator's context. Of its functions, all but ResizeTensor and ReportError fail.
struct TfLiteContext {
  size_t tensors_size;
  TfLiteStatus (*GetExecutionPlan)(TfLiteContext*, TfLiteIntArray** plan);
  TfLiteTensor* tensors;
  void* impl_;
  // The tensor takes the array over.
  TfLiteStatus (*ResizeTensor)(TfLiteContext*, TfLiteTensor*, TfLiteIntArray* shape);
  void (*ReportError)(TfLiteContext*, const char* format, ...);
  TfLiteStatus (*AddTensors)(TfLiteContext*, int count, int* first_index);
  TfLiteStatus (*GetNodeAndRegistration)(TfLiteContext*, int index, TfLiteNode**, TfLiteRegistration**);
  TfLiteStatus (*ReplaceNodeSubsetsWithDelegateKernels)(TfLiteContext*, TfLiteRegistration, const TfLiteIntArray* nodes,
                                                        TfLiteDelegate*);
  int recommended_num_threads;
};

// A custom operator. Only the first four fields are read.
struct TfLiteRegistration {
  void* (*init)(TfLiteContext*, const char* options, size_t size);
  void (*free)(TfLiteContext*, void* user_data);
  TfLiteStatus (*prepare)(TfLiteContext*, TfLiteNode*);
  TfLiteStatus (*invoke)(TfLiteContext*, TfLiteNode*);
  const char* (*profiling_string)(const TfLiteContext*, const TfLiteNode*);
  int32_t builtin_code;
  const char* custom_name;
  int version;
  struct TfLiteOperator* registration_external;
  struct TfLiteAsyncKernel* (*async_kernel)(TfLiteContext*, TfLiteNode*);
  uint64_t inplace_operator;
};

typedef enum TfLiteDelegateFlags {
  kTfLiteDelegateFlagsNone = 0,
  kTfLiteDelegateFlagsAllowDynamicTensors = 1,
  kTfLiteDelegateFlagsRequirePropagatedShapes = 2,
  kTfLiteDelegateFlagsPerOperatorProfiling = 4,
} TfLiteDelegateFlags;

// The drop-in takes only the delegates that it has made itself. Their functions are NULL.
struct TfLiteDelegate {
  void* data_;
  TfLiteStatus (*Prepare)(TfLiteContext*, TfLiteDelegate*);
  TfLiteStatus (*CopyFromBufferHandle)(TfLiteContext*, TfLiteDelegate*, TfLiteBufferHandle, TfLiteTensor*);
  TfLiteStatus (*CopyToBufferHandle)(TfLiteContext*, TfLiteDelegate*, TfLiteBufferHandle, TfLiteTensor*);
  void (*FreeBufferHandle)(TfLiteContext*, TfLiteDelegate*, TfLiteBufferHandle*);
  int64_t flags;
  struct TfLiteOpaqueDelegateBuilder* opaque_delegate_builder;
};

#ifdef __cplusplus
}
#endif

#endif

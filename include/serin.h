/*
 * Serin runs trained neural networks inside an app. Load a model, create an interpreter, set its inputs, invoke it and
 * view its outputs: serin_model_create_from_file, serin_interpreter_create, serin_interpreter_set_input,
 * serin_interpreter_invoke, serin_interpreter_output_view.
 *
 * These rules hold for every call.
 *
 * - A call that can fail returns a status, and writes its out-parameters only on success. serin_last_error() then names
 *   the cause, and the handle stays usable. A call that returns a count gives zero for a NULL handle.
 * - `_create` pairs with `_free`. Freeing NULL is harmless, and handles may be freed in any order, but not during
 *   another call on them.
 * - A `const` handle may be used from several threads at once. Any handle may move between threads. A second thread
 *   that enters a busy interpreter gets SERIN_BUSY.
 * - NULL options mean the defaults. An array is as long as the size or count beside it, and may be NULL if that is zero.
 * - Text is UTF-8 and ends in a zero byte. Serin keeps no pointer that it is given, unless the call says so.
 * - A callback must return: it may not throw or jump out.
 */

#ifndef SERIN_H
#define SERIN_H

/* cbindgen writes this file from bindings/c/src. To update it, run scripts/generate.sh. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// The most dimensions that a tensor can have.
#define SERIN_MAX_RANK 16

/// The result for one item: what was found in it, and any tensors, such as a mask or an embedding.
/// All that it hands out is valid until it is filled again or freed.
typedef struct SerinAnswer SerinAnswer;

/// A flag that stops the calls which are given it. Unlike `serin_interpreter_cancel`, it also stops one that has not
/// begun, and cannot hit a later one by mistake.
typedef struct SerinCancelToken SerinCancelToken;

/// A chat with a language model, which it keeps alive. It serves one call at a time, and each turn computes only what
/// is new.
typedef struct SerinConversation SerinConversation;

/// How to start a conversation. The choices are checked by `serin_conversation_create`.
/// Sampling that is not set here follows the model's files, and where they are silent takes the likeliest token.
typedef struct SerinConversationOptions SerinConversationOptions;

/// The inputs and outputs of one run of a node. It, and the views that it gives, are valid during `evaluate` only.
typedef struct SerinEvaluation SerinEvaluation;

/// Runs a model, which it keeps alive. It holds the inputs, the outputs, the model's state and the workers.
/// Calls apply to the selected entry point, which at first is the primary graph. Inputs start as zeros.
typedef struct SerinInterpreter SerinInterpreter;

/// How to create an interpreter. Names are copied, and are checked by `serin_interpreter_create`.
typedef struct SerinInterpreterOptions SerinInterpreterOptions;

/// A Keras layer or a whole model: a config, and the weights that it has been given.
typedef struct SerinKerasLayer SerinKerasLayer;

/// A language model with its tokeniser and its chat template, which any number of conversations share, on any threads.
/// The calls for language models are in builds that have the `language` feature.
typedef struct SerinLanguageModel SerinLanguageModel;

/// A checked graph and its weights, which any number of interpreters share, on any threads.
typedef struct SerinModel SerinModel;

/// How to load a model.
typedef struct SerinModelOptions SerinModelOptions;

/// One use of an operator, as the model's file has it. It, and all that it gives, is valid during `create` only.
typedef struct SerinNode SerinNode;

/// Decoders, a model and postprocessors behind one call. It keeps its model alive, and serves one call at a time.
/// The pipeline calls are in builds that have the `pipeline` feature.
typedef struct SerinPipeline SerinPipeline;

/// How to create a pipeline. Files are read, and the choices checked, when it is created or exported.
typedef struct SerinPipelineOptions SerinPipelineOptions;

/// The cost of each node of an optimised graph.
typedef struct SerinProfile SerinProfile;

/// One file that a load handler is asked for. It is valid during the call.
typedef struct SerinRequest SerinRequest;

/// Serin's operators, and those that the app adds or puts in their place.
typedef struct SerinResolver SerinResolver;

/// The shapes of a node's inputs, and room for those of its outputs. It is valid during `output_shapes` only.
typedef struct SerinShapes SerinShapes;

/// One call of a `SerinStageFunction`, valid on its thread until it returns. It holds the named tensors that have
/// reached this point of the pipeline. Those that it holds when the function returns go on.
typedef struct SerinStage SerinStage;

/// A copy of a tensor, which the app owns.
typedef struct SerinTensor SerinTensor;

/// `SERIN_OK`, or the kind of failure. Later releases may add kinds.
typedef int32_t SerinStatus;

/// Ends a load, on the thread that did it. On success it owns `model`; otherwise that is NULL, and
/// `serin_last_error` has the message.
typedef void (*SerinLoadCompletion)(void *user_data, SerinStatus status, struct SerinModel *model);

/// Ends an invoke, on the thread that did it, where `serin_last_error` has any message. It may use the interpreter,
/// or free it.
typedef void (*SerinInvokeCompletion)(void *user_data, SerinStatus status);

/// An element type. The numbers are those of TensorFlow Lite's `TfLiteType`.
typedef int32_t SerinDType;

/// How integers stand for real numbers: `real = scale * (stored - zero_point)`.
typedef struct SerinQuantization {
  const float *scales;
  const int32_t *zero_points;
  /// How many there are of each: zero if the tensor is not quantised, one for the whole tensor, or one for each
  /// index along `axis`.
  size_t count;
  size_t axis;
} SerinQuantization;

/// A tensor as the model declares it. For the shape that it has now, take a view.
typedef struct SerinTensorInfo {
  /// The name in the signature that it came from, or else the tensor's own.
  const char *name;
  /// The tensor's own name in the graph.
  const char *tensor_name;
  /// The size of each dimension, with -1 for a free one.
  const int64_t *shape;
  size_t rank;
  SerinDType dtype;
  /// False if the model does not give the rank, which is then zero here.
  bool has_shape;
  struct SerinQuantization quantization;
} SerinTensorInfo;

/// A tensor in memory that someone else owns.
typedef struct SerinTensorView {
  /// Dense and row-major. For strings, an array of `SerinString`.
  const void *data;
  /// The size of `data`. For strings, their count times `sizeof(SerinString)`.
  size_t byte_size;
  /// The size of each dimension, outermost first.
  const int64_t *shape;
  /// The number of dimensions; zero for a scalar.
  size_t rank;
  SerinDType dtype;
} SerinTensorView;

/// A run of bytes. It need not be UTF-8, and no zero byte follows it.
typedef struct SerinString {
  const char *data;
  size_t size;
} SerinString;

/// A `SerinTensorView` whose data the caller may write. It never holds strings.
typedef struct SerinMutableTensorView {
  void *data;
  size_t byte_size;
  const int64_t *shape;
  size_t rank;
  SerinDType dtype;
} SerinMutableTensorView;

/// What a Keras layer is, valid until the layer is freed.
typedef struct SerinKerasLayerInfo {
  /// The class's own name, and not an alias.
  const char *class_name;
  const char *name;
  /// The Keras whose form the config had, and whose arithmetic the layer follows: 2 or 3.
  int32_t version;
} SerinKerasLayerInfo;

/// An input that a Keras layer is built for.
typedef struct SerinKerasInput {
  /// With -1 for a free dimension.
  const int64_t *shape;
  size_t rank;
  SerinDType dtype;
} SerinKerasInput;

/// Why a reply ended. Later releases may add reasons.
typedef int32_t SerinStopReason;

/// A run of token ids.
typedef struct SerinTokens {
  const uint32_t *ids;
  size_t count;
} SerinTokens;

/// Gives back the app's `user_data` when Serin no longer needs it, on any thread. It may be NULL.
typedef void (*SerinRelease)(void *user_data);

/// The code that fetches files from one kind of place. Its functions run on threads of Serin's, several at once.
typedef struct SerinLoadHandler {
  /// Passed to each function.
  void *user_data;
  /// Whether this is the handler for `url`. NULL matches every URL.
  bool (*matches)(void *user_data, const char *url);
  /// Writes the whole of one file to `request` or redirects it, or fails with `serin_set_error("why")`.
  /// A load that is cancelled or times out returns without waiting for this, and the next write fails.
  SerinStatus (*fetch)(void *user_data, struct SerinRequest *request);
  /// Called exactly once, when no options or load has the handler, or if adding it fails.
  SerinRelease release;
} SerinLoadHandler;

/// Told how far a load has come, from 0 to 1, and how many bytes have been fetched. It runs on the thread that loads.
typedef void (*SerinProgress)(void *user_data, double fraction, uint64_t bytes);

/// How much a message matters. A greater number is more detail.
typedef int32_t SerinLogLevel;

/// Receives a message in UTF-8, on any thread. It must not call Serin.
typedef void (*SerinLogCallback)(void *user_data, SerinLogLevel level, const char *message);

/// Something that a model could otherwise make as large as it likes. Going past one gives `SERIN_LIMIT_EXCEEDED`.
typedef int32_t SerinLimit;

/// An entry point of a model.
typedef struct SerinSignatureInfo {
  /// Empty for the primary graph.
  const char *name;
  const struct SerinTensorInfo *inputs;
  size_t input_count;
  const struct SerinTensorInfo *outputs;
  size_t output_count;
} SerinSignatureInfo;

/// What the `value` of a `SerinInput` points to. Later releases may add kinds.
typedef int32_t SerinInputKind;

/// One value for one of a pipeline's inputs. It is read during the call only.
typedef struct SerinInput {
  /// NULL stands for the only input. A name that an item repeats makes a sequence.
  const char *name;
  SerinInputKind kind;
  const void *value;
  /// For `SERIN_INPUT_BYTES` alone.
  size_t size;
} SerinInput;

/// A class with a score and, where it has one, a place in the picture or the sound.
/// Coordinates are pixels of the whole source picture, upright: as a viewer shows a photo, or after a frame's rotation.
typedef struct SerinFinding {
  /// The name of the pipeline's output that found it.
  struct SerinString output;
  /// The name of the class; empty if there are no labels.
  struct SerinString label;
  /// The number of the class.
  size_t index;
  /// The confidence or, for a segment, its share of the picture.
  float score;
  bool has_bounds;
  bool has_seconds;
  /// The left, top, right and bottom edges of an object or a segment.
  float bounds[4];
  /// The start and the end of the window of sound.
  float seconds[2];
  /// An x and a y for each of an object's points.
  const float *keypoints;
  size_t keypoint_count;
} SerinFinding;

/// An object's points. An array that the model does not give is NULL.
typedef struct SerinKeypoints {
  size_t count;
  /// An x and a y for each point, as in `SerinFinding`.
  const float *positions;
  /// How far each point lies behind the object's middle, on the scale of x.
  const float *depths;
  /// The confidence that each point is in view.
  const float *scores;
  /// An x, a y and a z for each point in the model's own measure, such as metres from the hips.
  const float *world;
  /// For each line of the skeleton, the numbers of the two points that it joins.
  const size_t *lines;
  size_t line_count;
} SerinKeypoints;

/// A rectangle that is turned about its centre.
typedef struct SerinTurnedBox {
  /// Whether the finding has one. If not, the rest is zero.
  bool is_present;
  /// The x and the y of its centre.
  float center[2];
  /// Its width and its height before it is turned.
  float size[2];
  /// The clockwise turn, in radians.
  float angle;
} SerinTurnedBox;

/// Which pixels belong to one object: a grid of cells over a rectangle of the source picture.
typedef struct SerinInstanceMask {
  /// Row by row: 1 for a cell of the object, and 0 for any other. NULL if the finding has no mask.
  const uint8_t *values;
  size_t width;
  size_t height;
  /// The left, top, right and bottom edges of the rectangle.
  float region[4];
} SerinInstanceMask;

/// The app's own decoder, preprocessor, inference step or postprocessor.
/// It fails by returning `serin_set_error("why")` or the status of a call that failed.
typedef SerinStatus (*SerinStageFunction)(void *user_data, struct SerinStage *stage);

/// Uncompressed sound, with its channels interleaved.
typedef struct SerinAudio {
  /// `SERIN_FLOAT32`, from -1 to 1, or `SERIN_INT16`.
  SerinDType dtype;
  const void *samples;
  /// The number of samples in all the channels.
  size_t count;
  uint32_t sample_rate;
  uint32_t channels;
} SerinAudio;

/// The cost of one node. What it points to is valid until the profile is freed.
typedef struct SerinNodeProfile {
  /// The name or number of the model's node that this one came from.
  const char *node;
  /// That node's operator, as the model's format names it.
  const char *operator_name;
  /// What runs it, which may stand for several of the model's nodes.
  const char *kernel;
  /// The types and shapes that go in and come out.
  const char *tensors;
  /// The multiply-accumulates in one run, or zero where they are not counted.
  uint64_t macs;
  /// The time of each run.
  const uint64_t *nanoseconds;
  size_t runs;
} SerinNodeProfile;

/// The code of an operator. Only `evaluate` is required.
/// Each function runs on the thread that called the interpreter, and fails by returning `serin_set_error("why")` or the
/// status of a call that failed. Calls with one `state` never overlap.
typedef struct SerinOperator {
  /// Passed to each function.
  void *user_data;
  /// Called once for each node of each interpreter, to read its options. `*state` starts as NULL.
  SerinStatus (*create)(void *user_data, const struct SerinNode *node, void **state);
  /// Sets the shape of every output from those of the inputs, or of none if only the values can tell.
  /// Answers are remembered, so this is not called each time that the shapes change.
  SerinStatus (*output_shapes)(void *user_data, void *state, struct SerinShapes *shapes);
  /// Computes every element of every output.
  SerinStatus (*evaluate)(void *user_data, void *state, struct SerinEvaluation *evaluation);
  /// Frees the state of a node whose `create` succeeded.
  void (*destroy)(void *user_data, void *state);
  /// Called exactly once, when no resolver, options or interpreter has the operator, or if adding it fails.
  SerinRelease release;
} SerinOperator;

/// How a frame stores its pixels, at eight bits a sample.
typedef int32_t SerinPixelFormat;

/// The colours that the numbers of a YUV frame stand for.
typedef int32_t SerinYuvColor;

/// One plane of a frame.
typedef struct SerinPlane {
  const void *data;
  size_t size;
  /// The bytes from one row to the next; zero means no gap.
  size_t row_stride;
  /// The bytes from one pixel to the next; zero means no gap.
  size_t pixel_stride;
} SerinPlane;

/// A camera frame or a bitmap. Zero is the default of each field after `planes`.
typedef struct SerinFrame {
  SerinPixelFormat format;
  size_t width;
  size_t height;
  /// Every plane of the format, or one buffer in which the others follow the first. The rest have NULL data.
  struct SerinPlane planes[3];
  /// The clockwise turn that makes the picture upright, a multiple of 90 degrees.
  int32_t rotation;
  /// If not zero, left and right change places after the turn.
  int32_t mirrored;
  /// The only part to use, unless all are zero: left, top, right and bottom, in pixels of the upright picture.
  size_t crop[4];
  SerinYuvColor color;
} SerinFrame;

/// `float`.
#define SERIN_FLOAT32 1

/// `int32_t`.
#define SERIN_INT32 2

/// `uint8_t`.
#define SERIN_UINT8 3

/// `int64_t`.
#define SERIN_INT64 4

/// `SerinString`.
#define SERIN_STRING 5

/// One byte: zero for false, anything else for true.
#define SERIN_BOOL 6

/// `int16_t`.
#define SERIN_INT16 7

/// Two `float`s, the real part first.
#define SERIN_COMPLEX64 8

/// `int8_t`.
#define SERIN_INT8 9

/// IEEE half precision.
#define SERIN_FLOAT16 10

/// `double`.
#define SERIN_FLOAT64 11

/// Two `double`s, the real part first.
#define SERIN_COMPLEX128 12

/// `uint64_t`.
#define SERIN_UINT64 13

/// The 32-bit number of a variable or hash table.
#define SERIN_RESOURCE 14

/// An opaque value, such as a list of tensors.
#define SERIN_VARIANT 15

/// `uint32_t`.
#define SERIN_UINT32 16

/// `uint16_t`.
#define SERIN_UINT16 17

/// Signed, two to a byte, the low half first.
#define SERIN_INT4 18

/// The upper half of a `float`.
#define SERIN_BFLOAT16 19

/// Signed, four to a byte, the low bits first.
#define SERIN_INT2 20

/// Unsigned, two to a byte, the low half first.
#define SERIN_UINT4 21

/// There is no reply, or it has not ended.
#define SERIN_STOP_NONE 0

/// The model had no more to say.
#define SERIN_STOP_END_OF_TURN 1

/// One of the app's stop sequences came.
#define SERIN_STOP_SEQUENCE 2

/// It had as many tokens as the options allow.
#define SERIN_STOP_MAX_TOKENS 3

/// The conversation fills the model's context. Only a reset lets it go on.
#define SERIN_STOP_CONTEXT_FULL 4

/// It was cancelled, or a call failed.
#define SERIN_STOP_CANCELLED 5

/// The bytes in one of a model's files. By default, 16 GiB.
#define SERIN_LIMIT_FILE_BYTES 0

/// The nodes in a model, and likewise its tensors. By default, 1,000,000.
#define SERIN_LIMIT_NODES 1

/// The dimensions of a tensor. By default, and at most, 16.
#define SERIN_LIMIT_RANK 2

/// The elements of a tensor. By default, and at most, 2^31 - 1.
#define SERIN_LIMIT_ELEMENTS 3

/// How deep subgraphs call each other. By default, 32; at most 256, for which the stack must have room.
#define SERIN_LIMIT_NESTING 4

/// The bytes of tensors, packed weights and arenas that a model and all its interpreters hold at once. By default,
/// the device's physical memory.
#define SERIN_LIMIT_MEMORY_BYTES 5

/// The pixels in an image that a pipeline decodes. By default, 2^28.
#define SERIN_LIMIT_IMAGE_PIXELS 6

/// The bytes that one file in an archive unpacks to. By default, 4 GiB.
#define SERIN_LIMIT_ARCHIVE_BYTES 7

/// A failure.
#define SERIN_LOG_ERROR 1

/// Something that works, but probably not as the app wants.
#define SERIN_LOG_WARNING 2

/// A notable event.
#define SERIN_LOG_INFO 3

/// A choice that Serin made, such as the instruction set.
#define SERIN_LOG_DEBUG 4

/// Everything.
#define SERIN_LOG_TRACE 5

/// Red, green, blue, and a byte that is ignored.
#define SERIN_PIXELS_RGBA 1

/// Blue, green, red, and a byte that is ignored.
#define SERIN_PIXELS_BGRA 2

/// Red, green, blue.
#define SERIN_PIXELS_RGB 3

/// One grey level.
#define SERIN_PIXELS_GRAY 4

/// A plane of Y, then one of V and U pairs at half the width and height.
#define SERIN_PIXELS_NV21 5

/// A plane of Y, then one of U and V pairs at half the width and height.
#define SERIN_PIXELS_NV12 6

/// Planes of Y, U and V, the last two at half the width and height: I420, and Android's `YUV_420_888`.
#define SERIN_PIXELS_YUV420 7

/// Red, green, blue and alpha, as in a PNG file. What is transparent shows the pipeline's `background`.
#define SERIN_PIXELS_RGBA_UNPREMULTIPLIED 8

/// As `SERIN_PIXELS_RGBA_UNPREMULTIPLIED`, with blue first.
#define SERIN_PIXELS_BGRA_UNPREMULTIPLIED 9

/// Red, green and blue times alpha, and then alpha, as in an Android bitmap.
#define SERIN_PIXELS_RGBA_PREMULTIPLIED 10

/// As `SERIN_PIXELS_RGBA_PREMULTIPLIED`, with blue first, as Core Graphics draws.
#define SERIN_PIXELS_BGRA_PREMULTIPLIED 11

/// BT.601 with Y from 16 to 235, as OpenCV and libyuv assume.
#define SERIN_YUV_BT601_VIDEO 0

/// BT.601 with Y from 0 to 255, as in JPEG and from Android's cameras.
#define SERIN_YUV_BT601_FULL 1

/// BT.709 with Y from 16 to 235.
#define SERIN_YUV_BT709_VIDEO 2

/// BT.709 with Y from 0 to 255.
#define SERIN_YUV_BT709_FULL 3

/// `size` bytes: JPEG, PNG, WAV, UTF-8 text or a `tf.Example`.
#define SERIN_INPUT_BYTES 0

/// A `SerinFrame`.
#define SERIN_INPUT_FRAME 1

/// A `SerinAudio`.
#define SERIN_INPUT_AUDIO 2

/// A `SerinTensorView`.
#define SERIN_INPUT_TENSOR 3

/// Success.
#define SERIN_OK 0

/// An argument makes no sense, such as a thread count below zero.
#define SERIN_INVALID_ARGUMENT 1

/// A file could not be read or written.
#define SERIN_IO 2

/// The bytes are in no model format that this build reads.
#define SERIN_UNKNOWN_FORMAT 3

/// The model is truncated, corrupt or inconsistent.
#define SERIN_INVALID_MODEL 4

/// The model needs an operator, type or option that this build lacks.
#define SERIN_UNSUPPORTED 5

/// A tensor has the wrong element type.
#define SERIN_TYPE_MISMATCH 6

/// A tensor has the wrong shape.
#define SERIN_SHAPE_MISMATCH 7

/// A buffer has the wrong number of bytes or elements.
#define SERIN_SIZE_MISMATCH 8

/// An index names no input, output or signature.
#define SERIN_INDEX_OUT_OF_RANGE 9

/// A name matches nothing in the model.
#define SERIN_NOT_FOUND 10

/// A value cannot be used: an index out of range, a division by zero, a number that does not fit.
#define SERIN_INVALID_VALUE 11

/// The call needs an earlier one, such as an invoke before an output is read.
#define SERIN_NOT_READY 12

/// The input is past a documented limit.
#define SERIN_LIMIT_EXCEEDED 13

/// Memory could not be allocated.
#define SERIN_OUT_OF_MEMORY 14

/// The call was cancelled.
#define SERIN_CANCELLED 15

/// Code that the app registered reported a failure.
#define SERIN_CALLBACK 16

/// A fault in Serin itself.
#define SERIN_INTERNAL 17

/// A handle or another pointer that the call needs is NULL.
#define SERIN_NULL_POINTER 18

/// Another call is using the handle.
#define SERIN_BUSY 19

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/// The library's version, such as `1.2.3`.
const char *serin_version(void);

/// Starts `serin_model_create_from_url` in the background. If this call succeeds, `completion` is called exactly once.
/// The options and the token may be freed at once.
SerinStatus serin_model_create_async(const char *url,
                                     const struct SerinModelOptions *options,
                                     const struct SerinCancelToken *token,
                                     SerinLoadCompletion completion,
                                     void *user_data);

/// Starts an invoke in the background, until whose end the interpreter is busy. If this call succeeds, `completion` is
/// called exactly once. The invoke is cancelled by `token`, which may be NULL, by `serin_interpreter_cancel`, or by
/// freeing the interpreter.
SerinStatus serin_interpreter_invoke_async(struct SerinInterpreter *interpreter,
                                           const struct SerinCancelToken *token,
                                           SerinInvokeCompletion completion,
                                           void *user_data);

/// Creates a token that is not cancelled.
SerinStatus serin_cancel_token_create(struct SerinCancelToken **out);

/// Cancels the token for good. Any thread may call it.
SerinStatus serin_cancel_token_cancel(const struct SerinCancelToken *token);

/// Frees the token.
void serin_cancel_token_free(struct SerinCancelToken *token);

/// The name of an element type, such as `float32`; `unknown` for a number that is none.
const char *serin_dtype_name(SerinDType dtype);

/// The index of the input with this name, which is its name in a signature or the tensor's own.
SerinStatus serin_interpreter_input_index(const struct SerinInterpreter *interpreter, const char *name, size_t *out);

/// An input as the model declares it. What it points to is valid until the interpreter is freed.
SerinStatus serin_interpreter_input_info(const struct SerinInterpreter *interpreter,
                                         size_t index,
                                         struct SerinTensorInfo *out);

/// Copies a tensor into an input, which keeps the value until it is set again. The data may be one of this
/// interpreter's own views.
/// The type must be the input's. The first dimension and the free ones may have new sizes, and so may any if the model
/// declares no shape; other changes need `serin_interpreter_resize_input` first. No allocate step is needed. If the
/// model cannot take the new sizes, the next invoke or prepare says so.
SerinStatus serin_interpreter_set_input(struct SerinInterpreter *interpreter,
                                        size_t index,
                                        const struct SerinTensorView *tensor);

/// Copies a flat array of `dtype`, which must be the input's type and not `SERIN_STRING`.
/// This and the other flat setters keep the input's shape, unless it is one free dimension.
SerinStatus serin_interpreter_set_input_values(struct SerinInterpreter *interpreter,
                                               size_t index,
                                               SerinDType dtype,
                                               const void *data,
                                               size_t byte_size);

/// Copies a flat array of strings into a string input.
SerinStatus serin_interpreter_set_input_strings(struct SerinInterpreter *interpreter,
                                                size_t index,
                                                const struct SerinString *strings,
                                                size_t count);

/// Converts a flat array of real numbers into an input that is quantised, or a float of any width.
/// Quantising rounds to the nearest integer, away from zero on a tie, and saturates.
SerinStatus serin_interpreter_set_input_floats(struct SerinInterpreter *interpreter,
                                               size_t index,
                                               const float *floats,
                                               size_t count);

/// Converts a number to the type of an input that has one element: any integer or float type, or from 0 and 1 a bool.
/// A value that does not fit is `SERIN_INVALID_VALUE`. It is stored as it is, even if the input is quantised.
SerinStatus serin_interpreter_set_input_scalar_int(struct SerinInterpreter *interpreter, size_t index, int64_t value);

/// As `serin_interpreter_set_input_scalar_int`. A fraction does not fit an integer type.
SerinStatus serin_interpreter_set_input_scalar_float(struct SerinInterpreter *interpreter, size_t index, double value);

/// Gives an input a shape of any rank. If the shape is new, the input is zeroed.
SerinStatus serin_interpreter_resize_input(struct SerinInterpreter *interpreter,
                                           size_t index,
                                           const int64_t *shape,
                                           size_t rank);

/// An input's present shape and value. The view is valid until the input is resized or, if it holds strings, set.
SerinStatus serin_interpreter_input_view(const struct SerinInterpreter *interpreter,
                                         size_t index,
                                         struct SerinTensorView *out);

/// An input to fill in place, with no copy. The view is valid, through any number of invokes, until the input is
/// resized. Do not write to it during an invoke.
SerinStatus serin_interpreter_input_mutable_view(struct SerinInterpreter *interpreter,
                                                 size_t index,
                                                 struct SerinMutableTensorView *out);

/// Creates an interpreter. If the part of the model that it would run needs operators that are missing, the status is
/// `SERIN_UNSUPPORTED`, and the message names them all.
SerinStatus serin_interpreter_create(const struct SerinModel *model,
                                     const struct SerinInterpreterOptions *options,
                                     struct SerinInterpreter **out);

/// Frees the interpreter and stops its workers. It cancels an invoke in the background, and waits for it.
void serin_interpreter_free(struct SerinInterpreter *interpreter);

/// Selects the signature that later calls apply to, or with NULL the primary graph.
/// Each keeps its own inputs, outputs and views while another is selected, and they all share the model's state.
SerinStatus serin_interpreter_select_signature(struct SerinInterpreter *interpreter, const char *name);

/// The number of inputs.
size_t serin_interpreter_input_count(const struct SerinInterpreter *interpreter);

/// The number of outputs.
size_t serin_interpreter_output_count(const struct SerinInterpreter *interpreter);

/// Plans for the present input shapes and packs the weights, which the first invoke otherwise does.
/// Each output whose shape follows from those of the inputs can then be viewed. It keeps its address until an input is
/// resized, and its values mean nothing until an invoke.
SerinStatus serin_interpreter_prepare(struct SerinInterpreter *interpreter);

/// Computes the outputs from the inputs.
SerinStatus serin_interpreter_invoke(struct SerinInterpreter *interpreter);

/// Invokes until `token` is cancelled, which may have happened already.
/// During this call, `serin_interpreter_cancel` cancels the token.
SerinStatus serin_interpreter_invoke_with(struct SerinInterpreter *interpreter, const struct SerinCancelToken *token);

/// Sets exactly the inputs that the model wants, and invokes. A missing, surplus or repeated input is an error.
/// `names` has a name for each of the `count` inputs, or is NULL if they are in order.
SerinStatus serin_interpreter_predict(struct SerinInterpreter *interpreter,
                                      const char *const *names,
                                      const struct SerinTensorView *inputs,
                                      size_t count);

/// Makes an output and an input one buffer, so that each invoke reads what the last one wrote, with no copy.
/// The buffer starts with the input's value. Setting the input changes the output too. If the output comes in another
/// shape, the input takes it. This call ends the views of the input and of all the outputs; a later view of the buffer
/// is valid until its shape changes.
SerinStatus serin_interpreter_carry(struct SerinInterpreter *interpreter, size_t output, size_t input);

/// As `serin_interpreter_carry`, into the input with this name of any signature, or with NULL of the primary graph.
/// All that is carried together is one buffer, and this call ends every view of it and of those signatures' outputs. If
/// the output is carried already, that buffer keeps its value.
SerinStatus serin_interpreter_carry_to(struct SerinInterpreter *interpreter,
                                       size_t output,
                                       const char *signature,
                                       const char *input);

/// Makes the invoke in progress return `SERIN_CANCELLED` promptly; does nothing if there is none. Any thread may call it.
/// The interpreter works afterwards. The model's state is as the cancelled invoke left it.
SerinStatus serin_interpreter_cancel(const struct SerinInterpreter *interpreter);

/// Puts variables, hash tables and recurrent state back as they were at the start, and zeroes the inputs that are
/// carried into. The other inputs stay.
SerinStatus serin_interpreter_reset_state(struct SerinInterpreter *interpreter);

/// Creates the defaults: one thread, the best instructions that the CPU has, and the whole of the primary graph.
SerinStatus serin_interpreter_options_create(struct SerinInterpreterOptions **out);

/// How many threads an invoke uses, the caller's among them: at most 256, or zero for one on each fast core.
SerinStatus serin_interpreter_options_set_threads(struct SerinInterpreterOptions *options, int32_t threads);

/// Caps the instruction set, with a name such as `scalar`, `avx2` or `neon`. This overrides the variable `SERIN_ISA`.
SerinStatus serin_interpreter_options_set_isa(struct SerinInterpreterOptions *options, const char *name);

/// Lets float layers, and the tensors between them, use half precision on Arm CPUs that have it, which is
/// faster and less exact. Inputs and outputs keep their types. Other CPUs ignore it.
SerinStatus serin_interpreter_options_set_half_precision(struct SerinInterpreterOptions *options, bool allow);

/// Starts with this signature selected, and not the primary graph. Feeds and fetches then apply to it.
SerinStatus serin_interpreter_options_set_signature(struct SerinInterpreterOptions *options, const char *name);

/// Makes any tensor an input, in place of what computes it.
/// The inputs are then the feeds in the order given, followed by the model's own that are still needed.
SerinStatus serin_interpreter_options_add_feed(struct SerinInterpreterOptions *options, const char *name);

/// Makes any tensor an output. The outputs are then the fetches alone, in the order given.
SerinStatus serin_interpreter_options_add_fetch(struct SerinInterpreterOptions *options, const char *name);

/// Supplies the operators that the resolver has now. It may be changed or freed afterwards.
SerinStatus serin_interpreter_options_set_resolver(struct SerinInterpreterOptions *options,
                                                   const struct SerinResolver *resolver);

/// Frees the options. Interpreters that were created with them are not affected.
void serin_interpreter_options_free(struct SerinInterpreterOptions *options);

/// The class of the built-in Keras layer with this name or alias, or NULL if there is none. The text lives for ever.
const char *serin_keras_builtin_layer(const char *name);

/// The number of names of built-in Keras layers, aliases included.
size_t serin_keras_builtin_layer_count(void);

/// One of those names, which are in order. The text lives for ever.
SerinStatus serin_keras_builtin_layer_name(size_t index, const char **out);

/// Deserialises a `{class_name, config}` object in the form of either Keras. `custom_objects` may be NULL.
SerinStatus serin_keras_layer_create_from_json(const char *json,
                                               const struct SerinResolver *custom_objects,
                                               struct SerinKerasLayer **out);

/// Reads the config and any weights of a `.keras`, `.h5`, JSON or TF.js file. `custom_objects` may be NULL.
SerinStatus serin_keras_layer_create_from_file(const char *path,
                                               const struct SerinResolver *custom_objects,
                                               struct SerinKerasLayer **out);

/// The layer's class, name and version.
SerinStatus serin_keras_layer_info(const struct SerinKerasLayer *layer, struct SerinKerasLayerInfo *out);

/// Copies weights, in the order of Keras's `get_weights()`: those of the inner layer called `name`, or with NULL, all
/// but those of custom layers within. They are checked at once if the config states its inputs and has no custom
/// layer, and else by `serin_keras_layer_build`.
SerinStatus serin_keras_layer_set_weights(struct SerinKerasLayer *layer,
                                          const char *name,
                                          const struct SerinTensorView *weights,
                                          size_t count);

/// Sets all the weights from a `.weights.h5`, `.h5` or `.keras` file.
SerinStatus serin_keras_layer_load_weights(struct SerinKerasLayer *layer, const char *path);

/// The weights of the inner layer called `name`, or with NULL, all of them, in the order of Keras's `get_weights()`.
/// They are valid until this is called again or the layer is freed.
SerinStatus serin_keras_layer_weights(struct SerinKerasLayer *layer,
                                      const char *name,
                                      const struct SerinTensorView **out,
                                      size_t *count);

/// Serialises the config so that Keras `version`, 2 or 3, loads it. Fails if that one lacks a class or an option, or
/// would compute something else. The text is valid until this is called again or the layer is freed.
SerinStatus serin_keras_layer_to_json(struct SerinKerasLayer *layer, int32_t version, const char **out);

/// Makes a model for these inputs or, with none, for those that the config states.
SerinStatus serin_keras_layer_build(const struct SerinKerasLayer *layer,
                                    const struct SerinKerasInput *inputs,
                                    size_t count,
                                    struct SerinModel **out);

/// Frees the layer. Models that were built from it are not affected.
void serin_keras_layer_free(struct SerinKerasLayer *layer);

/// Maps a `.litertlm` or MediaPipe `.task` file, for which `tokenizer` is NULL, or a bare `.tflite` file, for which it
/// is the path of a `tokenizer.json` or a SentencePiece model. Of the options, only the limits apply.
SerinStatus serin_language_model_create_from_file(const char *path,
                                                  const char *tokenizer,
                                                  const struct SerinModelOptions *options,
                                                  struct SerinLanguageModel **out);

/// The most tokens in a conversation.
size_t serin_language_model_context_length(const struct SerinLanguageModel *model);

/// Frees the handle. Its conversations keep what they need.
void serin_language_model_free(struct SerinLanguageModel *model);

/// Starts a conversation.
SerinStatus serin_conversation_create(const struct SerinLanguageModel *model,
                                      const struct SerinConversationOptions *options,
                                      struct SerinConversation **out);

/// Sends the user's message, of `size` bytes. Its reply is computed as `serin_conversation_next_text` reads it.
/// An earlier reply stays in the conversation as far as it was read. A message that fails, as one past the context
/// does, is not added.
SerinStatus serin_conversation_send(struct SerinConversation *conversation, const char *message, size_t size);

/// Computes the next whole characters of the latest reply. Their size is zero once it has ended, as it does when it is
/// cancelled. They are valid until the next call that sends, reads or resets.
SerinStatus serin_conversation_next_text(struct SerinConversation *conversation, struct SerinString *out);

/// Why the latest reply ended.
SerinStatus serin_conversation_stop_reason(struct SerinConversation *conversation, SerinStopReason *out);

/// The tokens that the latest reply follows: the whole conversation up to it. They are valid as long as a text is.
SerinStatus serin_conversation_prompt_tokens(struct SerinConversation *conversation, struct SerinTokens *out);

/// The tokens of the latest reply so far, without the one that ends a turn. They are valid as long as a text is.
SerinStatus serin_conversation_reply_tokens(struct SerinConversation *conversation, struct SerinTokens *out);

/// Ends the latest reply promptly, even while its prompt is read. Any thread may call it.
SerinStatus serin_conversation_cancel(const struct SerinConversation *conversation);

/// Forgets every turn. The system prompt stays, and a seed starts again.
SerinStatus serin_conversation_reset(struct SerinConversation *conversation);

/// Frees the conversation and stops its workers.
void serin_conversation_free(struct SerinConversation *conversation);

/// Creates the defaults: a chat on one thread, with replies of any length.
SerinStatus serin_conversation_options_create(struct SerinConversationOptions **out);

/// Copies the threads, the instruction set and the resolver.
SerinStatus serin_conversation_options_set_interpreter(struct SerinConversationOptions *options,
                                                       const struct SerinInterpreterOptions *interpreter);

/// Starts the chat with a message from the system.
SerinStatus serin_conversation_options_set_system_prompt(struct SerinConversationOptions *options, const char *text);

/// Adds a text before which a reply ends. It is never part of the reply.
SerinStatus serin_conversation_options_add_stop_sequence(struct SerinConversationOptions *options, const char *text);

/// Leaves out the chat template: each message is text to continue, in which special tokens count.
SerinStatus serin_conversation_options_set_raw(struct SerinConversationOptions *options, bool is_raw);

/// Ends each reply after this many tokens.
SerinStatus serin_conversation_options_set_max_tokens(struct SerinConversationOptions *options, size_t count);

/// Divides the logits before sampling. Zero takes the likeliest token.
SerinStatus serin_conversation_options_set_temperature(struct SerinConversationOptions *options, float temperature);

/// Samples from this many of the likeliest tokens, or with zero from all.
SerinStatus serin_conversation_options_set_top_k(struct SerinConversationOptions *options, size_t count);

/// Samples from the fewest tokens that have this much of the probability: above 0, and at most 1.
SerinStatus serin_conversation_options_set_top_p(struct SerinConversationOptions *options, float share);

/// Above 1, makes each token that is in the conversation less likely to come again.
SerinStatus serin_conversation_options_set_repetition_penalty(struct SerinConversationOptions *options, float penalty);

/// Makes the random choices repeatable.
SerinStatus serin_conversation_options_set_seed(struct SerinConversationOptions *options, uint64_t seed);

/// Frees the options. Conversations that were created with them are not affected.
void serin_conversation_options_free(struct SerinConversationOptions *options);

/// Gives the folder, as a path or a URL, that holds a TF.js model's shards, if they are not beside its manifest.
SerinStatus serin_model_options_set_weight_prefix(struct SerinModelOptions *options, const char *folder);

/// Registers a handler for the URLs that it matches. If several match one URL, the load fails and gives their names.
SerinStatus serin_model_options_add_handler(struct SerinModelOptions *options,
                                            const char *name,
                                            const struct SerinLoadHandler *handler);

/// Sets the client for the `http` and `https` URLs that no handler matches. Builds for phones have none of their own.
SerinStatus serin_model_options_set_http_client(struct SerinModelOptions *options,
                                                const struct SerinLoadHandler *client);

/// Sets a header of every request. It does not follow a redirect to another origin.
SerinStatus serin_model_options_set_header(struct SerinModelOptions *options, const char *name, const char *value);

/// Sets the header for HTTP's basic authentication.
SerinStatus serin_model_options_set_credentials(struct SerinModelOptions *options,
                                                const char *user,
                                                const char *password);

/// How long a load waits while nothing arrives: 30 seconds by default, and at most a day.
SerinStatus serin_model_options_set_timeout(struct SerinModelOptions *options, uint64_t milliseconds);

/// Takes the URL to be that of a TensorFlow Hub module, as one at `https://tfhub.dev` always is.
SerinStatus serin_model_options_set_tf_hub(struct SerinModelOptions *options, bool is_module);

/// Reports the progress of each load. `release` is called exactly once, when no options or load has the callback.
SerinStatus serin_model_options_set_progress(struct SerinModelOptions *options,
                                             SerinProgress callback,
                                             SerinRelease release,
                                             void *user_data);

/// Loads from a URL or a path, through the handlers in `options`. `token`, which may be NULL, cancels the load.
SerinStatus serin_model_create_from_url(const char *url,
                                        const struct SerinModelOptions *options,
                                        const struct SerinCancelToken *token,
                                        struct SerinModel **out);

/// Where the file is; NULL for a NULL request.
const char *serin_request_url(const struct SerinRequest *request);

/// The number of headers to send.
size_t serin_request_header_count(const struct SerinRequest *request);

/// The name and the value of a header.
SerinStatus serin_request_header(const struct SerinRequest *request,
                                 size_t index,
                                 const char **out_name,
                                 const char **out_value);

/// How many milliseconds to wait for a connection or for the next bytes.
uint64_t serin_request_timeout(const struct SerinRequest *request);

/// Whether the load has ended, and the file is no longer wanted.
bool serin_request_is_cancelled(const struct SerinRequest *request);

/// Tells the file's size, which gives the progress its scale and lets Serin notice a file that is cut short.
SerinStatus serin_request_set_size(struct SerinRequest *request, uint64_t size);

/// Appends the next bytes of the file.
SerinStatus serin_request_write(struct SerinRequest *request, const void *data, size_t size);

/// Says that the file is at `location`, which may be relative. Serin then asks for that, without the headers if it has
/// another origin. An HTTP client must report redirects this way, and not follow them.
SerinStatus serin_request_redirect(struct SerinRequest *request, const char *location);

/// Sends the process's messages up to `level` to `callback`, or with NULL to nowhere, as at the start.
/// Once this returns, the previous callback is not running and will not be called.
SerinStatus serin_set_log_callback(SerinLogCallback callback, void *user_data, SerinLogLevel level);

/// Creates the default options.
SerinStatus serin_model_options_create(struct SerinModelOptions **out);

/// Gives the path or the URL of the file that holds or lists the weights, for formats that keep them apart from the graph.
SerinStatus serin_model_options_set_weights(struct SerinModelOptions *options,
                                            const char *path);

/// Supplies a Keras model's custom layers, activations and stand-ins for Lambda layers, each as an operator of that
/// name. They come before built-in ones, and the model keeps them for its interpreters. An operator's options are its
/// layer's config, as JSON. Its inputs are the layer's, then its weights. Models of other formats do not use them.
SerinStatus serin_model_options_set_custom_objects(struct SerinModelOptions *options,
                                                   const struct SerinResolver *objects);

/// Changes a limit for the model and its interpreters. A value above the most that it can be counts as that most.
SerinStatus serin_model_options_set_limit(struct SerinModelOptions *options, SerinLimit limit, uint64_t value);

/// Frees the options. Models that were loaded with them are not affected.
void serin_model_options_free(struct SerinModelOptions *options);

/// Maps a file into memory and loads the model in it. The contents tell the format, not the name.
/// Deleting or replacing the file is safe. If it is written to between calls, those that need it give `SERIN_IO`.
SerinStatus serin_model_create_from_file(const char *path,
                                         const struct SerinModelOptions *options,
                                         struct SerinModel **out);

/// As `serin_model_create_from_file`, for `size` bytes at any `offset` of an open file, such as an Android asset.
/// The descriptor stays the caller's, who may close it at once. Only Unix systems have this call.
SerinStatus serin_model_create_from_fd(int fd,
                                       uint64_t offset,
                                       uint64_t size,
                                       const struct SerinModelOptions *options,
                                       struct SerinModel **out);

/// Loads a copy of `size` bytes.
SerinStatus serin_model_create_from_bytes(const void *data,
                                          size_t size,
                                          const struct SerinModelOptions *options,
                                          struct SerinModel **out);

/// Loads from the caller's buffer, of any alignment, with no copy.
/// The buffer must stay, unchanged, until the model and all its interpreters are freed. `release` is then called with
/// `user_data`: exactly once, and before this call returns if it fails.
SerinStatus serin_model_create_from_buffer(const void *data,
                                           size_t size,
                                           SerinRelease release,
                                           void *user_data,
                                           const struct SerinModelOptions *options,
                                           struct SerinModel **out);

/// Frees the handle. The model itself lives until its last interpreter is freed.
void serin_model_free(struct SerinModel *model);

/// The inputs and outputs of the primary graph. All that a model's calls point to is valid until it is freed.
SerinStatus serin_model_primary_info(const struct SerinModel *model, struct SerinSignatureInfo *out);

/// The value of a limit for this model and its interpreters.
SerinStatus serin_model_limit(const struct SerinModel *model, SerinLimit limit, uint64_t *out);

/// For a TensorFlow graph, the format's versions as `producer.minConsumer`. It is empty for other models.
const char *serin_model_version(const struct SerinModel *model);

/// The number of named entry points. Many models have none.
size_t serin_model_signature_count(const struct SerinModel *model);

/// The name, inputs and outputs of a signature.
SerinStatus serin_model_signature_info(const struct SerinModel *model, size_t index, struct SerinSignatureInfo *out);

/// The number of blobs that the file carries beside the graph.
size_t serin_model_metadata_count(const struct SerinModel *model);

/// The name of a blob, such as `TFLITE_METADATA`.
SerinStatus serin_model_metadata_name(const struct SerinModel *model, size_t index, const char **out);

/// The bytes of the blob with this name.
SerinStatus serin_model_metadata(const struct SerinModel *model, const char *name, struct SerinString *out);

/// The weights, or another constant of the primary graph, with this name.
SerinStatus serin_model_constant_view(const struct SerinModel *model, const char *name, struct SerinTensorView *out);

/// The node's name, or its number in a format that has no names.
const char *serin_node_name(const struct SerinNode *node);

/// The options of a custom operator, which in `.tflite` files are usually a FlexBuffers map.
SerinStatus serin_node_options(const struct SerinNode *node, struct SerinString *out);

/// Reads a number from the options of a `.tflite` builtin. Fields count from zero in the schema's order, and `size`
/// is that of the field's type. Where the file leaves the field at its default, `value` is left as it is.
SerinStatus serin_node_builtin_option(const struct SerinNode *node, uint16_t field, void *value, size_t size);

/// The number of inputs, absent ones included.
size_t serin_node_input_count(const struct SerinNode *node);

/// The number of outputs.
size_t serin_node_output_count(const struct SerinNode *node);

/// An input as the model declares it. An optional one that is absent gives `SERIN_NOT_FOUND`.
SerinStatus serin_node_input_info(const struct SerinNode *node, size_t index, struct SerinTensorInfo *out);

/// An output as the model declares it.
SerinStatus serin_node_output_info(const struct SerinNode *node, size_t index, struct SerinTensorInfo *out);

/// The values of an input that the file holds, such as weights. Any other input gives `SERIN_NOT_FOUND`.
SerinStatus serin_node_constant_view(const struct SerinNode *node, size_t index, struct SerinTensorView *out);

/// The index of the output with this name, which is its name in a signature or the tensor's own.
SerinStatus serin_interpreter_output_index(const struct SerinInterpreter *interpreter, const char *name, size_t *out);

/// An output as the model declares it. What it points to is valid until the interpreter is freed.
SerinStatus serin_interpreter_output_info(const struct SerinInterpreter *interpreter,
                                          size_t index,
                                          struct SerinTensorInfo *out);

/// An output of the last invoke, with no copy. The view is valid until the next invoke, prepare or free.
SerinStatus serin_interpreter_output_view(const struct SerinInterpreter *interpreter,
                                          size_t index,
                                          struct SerinTensorView *out);

/// Copies an output to the caller's buffer, which must have its type and its exact size.
/// To copy strings, pass the output's view to `serin_tensor_create`.
SerinStatus serin_interpreter_output_values(const struct SerinInterpreter *interpreter,
                                            size_t index,
                                            SerinDType dtype,
                                            void *data,
                                            size_t byte_size);

/// Converts each of an output's `count` elements to a real number: floats of any width, booleans, and integers, which
/// are dequantised if the output is quantised.
SerinStatus serin_interpreter_output_floats(const struct SerinInterpreter *interpreter,
                                            size_t index,
                                            float *floats,
                                            size_t count);

/// Creates the pipeline that the bundle or the model's metadata describes, as the options change it.
SerinStatus serin_pipeline_create(const struct SerinModel *model,
                                  const struct SerinPipelineOptions *options,
                                  struct SerinPipeline **out);

/// Frees the pipeline and stops its workers. Its answers stay valid.
void serin_pipeline_free(struct SerinPipeline *pipeline);

/// The chosen signature in full, as a JSON object with the keys of a pipeline file. Each of its `inputs` also has its
/// `serialized` and `decoded` forms. The text lives as long as the pipeline.
SerinStatus serin_pipeline_description(const struct SerinPipeline *pipeline, const char **out);

/// How many signatures `serin_pipeline_options_set_signature` could choose from.
size_t serin_pipeline_signature_count(const struct SerinPipeline *pipeline);

/// The name of a signature. It lives as long as the pipeline.
SerinStatus serin_pipeline_signature_name(const struct SerinPipeline *pipeline, size_t index, const char **out);

/// Fills `answer` for one item, which has `count` values; on failure, empties it. A value may lie in `answer` itself.
/// `token` may be NULL. A stream of frames into one answer allocates nothing.
SerinStatus serin_pipeline_run(struct SerinPipeline *pipeline,
                               const struct SerinInput *inputs,
                               size_t count,
                               const struct SerinCancelToken *token,
                               struct SerinAnswer *answer);

/// Fills `answers[i]` for each of `items` items, decoding several at once. Item `i` takes the next `counts[i]` of
/// `inputs`, or one if `counts` is NULL. A bad item gets an empty answer and spoils no other: the call returns the
/// first such failure, whose message gives its index, and `statuses`, unless it is NULL, gets every item's status.
SerinStatus serin_pipeline_run_batch(struct SerinPipeline *pipeline,
                                     const struct SerinInput *inputs,
                                     const size_t *counts,
                                     size_t items,
                                     const struct SerinCancelToken *token,
                                     struct SerinAnswer *const *answers,
                                     SerinStatus *statuses);

/// Puts the model's variables and recurrent state back as they were at the start, and drops a stream of sound.
SerinStatus serin_pipeline_reset_state(struct SerinPipeline *pipeline);

/// Creates an empty answer, for any pipeline to fill any number of times.
SerinStatus serin_answer_create(struct SerinAnswer **out);

/// Frees the answer.
void serin_answer_free(struct SerinAnswer *answer);

/// The number of classes, objects or segments.
size_t serin_answer_finding_count(const struct SerinAnswer *answer);

/// A finding. They come by output, then by window of sound, then from the best down.
/// A chain gives each object, and then the findings that belong to it.
SerinStatus serin_answer_finding(const struct SerinAnswer *answer, size_t index, struct SerinFinding *out);

/// The number of tensors.
size_t serin_answer_tensor_count(const struct SerinAnswer *answer);

/// The name of a tensor.
SerinStatus serin_answer_tensor_name(const struct SerinAnswer *answer, size_t index, struct SerinString *out);

/// The tensor with this name, with no copy.
SerinStatus serin_answer_tensor(const struct SerinAnswer *answer, const char *name, struct SerinTensorView *out);

/// The points of the finding at `index`, of which there may be none.
SerinStatus serin_answer_keypoints(const struct SerinAnswer *answer, size_t index, struct SerinKeypoints *out);

/// The name of a point of the finding at `index`; empty if its points have no names.
SerinStatus serin_answer_keypoint_name(const struct SerinAnswer *answer,
                                       size_t index,
                                       size_t point,
                                       struct SerinString *out);

/// The box of the finding at `index`, if a detector gave it an angle. Its `bounds` are then the upright box around it.
SerinStatus serin_answer_turned_box(const struct SerinAnswer *answer, size_t index, struct SerinTurnedBox *out);

/// The own pixels of the finding at `index`, if the model gives them.
SerinStatus serin_answer_mask(const struct SerinAnswer *answer, size_t index, struct SerinInstanceMask *out);

/// In a chain, the index of the object that the finding at `index` says something of. For any other finding, -1.
SerinStatus serin_answer_parent(const struct SerinAnswer *answer, size_t index, int64_t *out);

/// Creates the defaults: the signature `default`, as the bundle or the model's metadata describes it, on one thread.
SerinStatus serin_pipeline_options_create(struct SerinPipelineOptions **out);

/// Adds a pipeline file, which changes what is described so far. The files that it names are found beside it.
SerinStatus serin_pipeline_options_add_file(struct SerinPipelineOptions *options, const char *path);

/// Adds the text of a pipeline file, such as `{"outputs": {"top_k": 3}}`.
SerinStatus serin_pipeline_options_add_json(struct SerinPipelineOptions *options, const char *json);

/// Chooses one of the pipeline's named signatures.
SerinStatus serin_pipeline_options_set_signature(struct SerinPipelineOptions *options, const char *name);

/// Copies the threads, the instruction set and the resolver. Which part of the model runs is the pipeline's choice.
SerinStatus serin_pipeline_options_set_interpreter(struct SerinPipelineOptions *options,
                                                   const struct SerinInterpreterOptions *interpreter);

/// Registers the function that pipeline files call `name`. A decoder may be called on several threads at once.
/// `release` is called exactly once, when no options or pipeline has the function, or if this call fails.
SerinStatus serin_pipeline_options_add_stage(struct SerinPipelineOptions *options,
                                             const char *name,
                                             SerinStageFunction function,
                                             void *user_data,
                                             SerinRelease release);

/// Frees the options. Pipelines keep the stages that they have.
void serin_pipeline_options_free(struct SerinPipelineOptions *options);

/// Checks every signature, and writes them with the model and all their files as one bundle, which loads as a model
/// does. The app's own stages are stored by name, and need not be registered. On failure, `path` stays as it was.
SerinStatus serin_pipeline_export(const struct SerinModel *model,
                                  const struct SerinPipelineOptions *options,
                                  const char *path);

/// The `arguments` that the pipeline file gives this stage, as JSON.
SerinStatus serin_stage_arguments(const struct SerinStage *stage, struct SerinString *out);

/// The `parameters` of the whole pipeline, as a JSON object.
SerinStatus serin_stage_parameters(const struct SerinStage *stage, struct SerinString *out);

/// For a decoder, its feature as a JSON object: the keys of the pipeline file, and the `serialized` and `decoded`
/// forms, each with a `dtype` and a `shape`. For other stages it is empty.
SerinStatus serin_stage_feature(const struct SerinStage *stage, struct SerinString *out);

/// The number of tensors.
size_t serin_stage_tensor_count(const struct SerinStage *stage);

/// The name of a tensor, valid until the tensors change.
SerinStatus serin_stage_tensor_name(const struct SerinStage *stage, size_t index, struct SerinString *out);

/// The tensor with this name, or with NULL the first. The view is valid until the stage's function returns.
SerinStatus serin_stage_tensor(struct SerinStage *stage, const char *name, struct SerinTensorView *out);

/// Copies a tensor in place of the one with this name, or with NULL of the first. A new name adds one.
SerinStatus serin_stage_set_tensor(struct SerinStage *stage, const char *name, const struct SerinTensorView *tensor);

/// Removes all the tensors.
SerinStatus serin_stage_clear(struct SerinStage *stage);

/// Does to the tensors what Serin would do here: decodes them, runs the model, or runs the `outputs`.
SerinStatus serin_stage_run_default(struct SerinStage *stage);

/// Adds a chunk of any size to a stream of sound, and fills `answer` for the windows that it completes, which may be
/// none. The first chunk starts the stream, and seconds count from there. The answers of all the pushes and of
/// `serin_pipeline_finish_sound` together have the findings that the whole sound would give. `token` may be NULL.
/// A chunk that is refused for its type, rate or channels changes nothing. Any other failure drops the stream, and so
/// does `serin_pipeline_reset_state`. While a stream is open, runs are refused.
SerinStatus serin_pipeline_push_sound(struct SerinPipeline *pipeline,
                                      const struct SerinAudio *chunk,
                                      const struct SerinCancelToken *token,
                                      struct SerinAnswer *answer);

/// Ends the stream of sound, and fills `answer` for what is left: its last window, and the outputs that average all the
/// windows. If no stream is open, the answer is empty. `token` may be NULL.
SerinStatus serin_pipeline_finish_sound(struct SerinPipeline *pipeline,
                                        const struct SerinCancelToken *token,
                                        struct SerinAnswer *answer);

/// Invokes `runs` times, and times each node in each.
SerinStatus serin_interpreter_profile(struct SerinInterpreter *interpreter, size_t runs, struct SerinProfile **out);

/// The number of nodes.
size_t serin_profile_node_count(const struct SerinProfile *profile);

/// A node, in the order in which they ran.
SerinStatus serin_profile_node(const struct SerinProfile *profile, size_t index, struct SerinNodeProfile *out);

/// Why a node was not fused with its neighbours, or NULL unless it came close. Valid until the profile is freed.
const char *serin_profile_not_fused(const struct SerinProfile *profile, size_t index);

/// Frees the profile.
void serin_profile_free(struct SerinProfile *profile);

/// Creates a resolver that has Serin's own operators alone.
SerinStatus serin_resolver_create(struct SerinResolver **out);

/// Supplies the operator that models call `name`: a custom one, or a builtin such as `TANH`. The struct is copied.
SerinStatus serin_resolver_add(struct SerinResolver *resolver, const char *name, const struct SerinOperator *functions);

/// Frees the resolver. Options and interpreters keep the operators that they have.
void serin_resolver_free(struct SerinResolver *resolver);

/// The shape of an input. An optional one that is absent gives `SERIN_NOT_FOUND`.
SerinStatus serin_shapes_input(const struct SerinShapes *shapes,
                               size_t index,
                               const int64_t **out_shape,
                               size_t *out_rank);

/// Sets the shape of an output.
SerinStatus serin_shapes_set_output(struct SerinShapes *shapes, size_t index, const int64_t *shape, size_t rank);

/// An input. An optional one that is absent gives `SERIN_NOT_FOUND`.
SerinStatus serin_evaluation_input_view(struct SerinEvaluation *evaluation, size_t index, struct SerinTensorView *out);

/// An output to fill in place, if `output_shapes` set the shapes and no output holds strings.
SerinStatus serin_evaluation_output_mutable_view(struct SerinEvaluation *evaluation,
                                                 size_t index,
                                                 struct SerinMutableTensorView *out);

/// Sets an output to a copy of `tensor`, which must not be that output's own view.
SerinStatus serin_evaluation_set_output(struct SerinEvaluation *evaluation,
                                        size_t index,
                                        const struct SerinTensorView *tensor);

/// Gives `SERIN_CANCELLED` if the invoke has been cancelled. An operator that may run for long asks now and then.
SerinStatus serin_evaluation_check_cancelled(struct SerinEvaluation *evaluation);

/// The message of this thread's last failure, in UTF-8; empty if there was none, and never NULL.
/// It is valid until the thread's next failure.
const char *serin_last_error(void);

/// For a callback to report its failure: `return serin_set_error("why");`. Copies the message, and returns
/// `SERIN_CALLBACK`.
SerinStatus serin_set_error(const char *message);

/// Copies a tensor, strings included, so that it outlives its view.
SerinStatus serin_tensor_create(const struct SerinTensorView *view, struct SerinTensor **out);

/// A view that is valid until the tensor is freed.
SerinStatus serin_tensor_view(const struct SerinTensor *tensor, struct SerinTensorView *out);

/// Frees a tensor.
void serin_tensor_free(struct SerinTensor *tensor);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SERIN_H */

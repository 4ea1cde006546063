// Serin for C++17: owning types over serin.h, whose comments give the details of each call.
//
// A call that can fail returns a Status or a Result, so this works with exceptions off. Objects may be destroyed in any
// order. An Executor may be used from several threads at once; an Interpreter serves one call at a time.

#ifndef SERIN_HPP
#define SERIN_HPP

#include <array>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "serin.h"

// Returns the Status of `expression` from the calling function, unless it is OK.
#define SERIN_TRY(expression)                               \
  do {                                                      \
    ::serin::Status serin_try_status = (expression);        \
    if (!serin_try_status.ok()) return serin_try_status;    \
  } while (false)

namespace serin {

// ---- Errors ----

// Success, or the kind of a failure and a message that names its cause.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(SerinStatus code, std::string message) : code_(code), message_(std::move(message)) {}

  // The outcome of a C call that this thread has just made.
  static Status Of(SerinStatus code) { return code == SERIN_OK ? Status() : Status(code, serin_last_error()); }

  bool ok() const { return code_ == SERIN_OK; }
  SerinStatus code() const { return code_; }
  const std::string& message() const { return message_; }

  // On failure, throws std::runtime_error or, with exceptions off, prints the message and aborts.
  void Check() const {
    if (ok()) return;
#if defined(__cpp_exceptions)
    throw std::runtime_error(message_);
#else
    std::fprintf(stderr, "serin: %s\n", message_.c_str());
    std::abort();
#endif
  }

 private:
  SerinStatus code_ = SERIN_OK;
  std::string message_;
};

// A value, or the failure that kept it from being made. Taking the value of a failure does as Status::Check does.
template <typename T>
class [[nodiscard]] Result {
 public:
  template <typename U = T, typename = std::enable_if_t<std::is_convertible_v<U, T>>>
  Result(U&& value) : value_(std::in_place, std::forward<U>(value)) {}
  Result(Status failure)
      : status_(failure.ok() ? Status(SERIN_INVALID_ARGUMENT, "a result needs a value") : std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& value() & { return status_.Check(), *value_; }
  const T& value() const& { return status_.Check(), *value_; }
  T value() && { return status_.Check(), std::move(*value_); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  Status status_;
  std::optional<T> value_;
};

// ---- Tensors ----

using Shape = std::vector<int64_t>;

// The element type of a tensor of T. Both std::string and std::string_view stand for strings.
template <typename T>
constexpr SerinDType DTypeOf() {
  if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
    return SERIN_STRING;
  } else if constexpr (std::is_same_v<T, bool>) {
    return SERIN_BOOL;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? SERIN_FLOAT32 : SERIN_FLOAT64;
  } else if constexpr (std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>) {
    return sizeof(T) == 8 ? SERIN_COMPLEX64 : SERIN_COMPLEX128;
  } else {
    static_assert(std::is_integral_v<T> && !std::is_same_v<T, char> && sizeof(T) <= 8, "no tensor holds this type");
    constexpr SerinDType kSigned[] = {SERIN_INT8, SERIN_INT16, SERIN_INT32, SERIN_INT64};
    constexpr SerinDType kUnsigned[] = {SERIN_UINT8, SERIN_UINT16, SERIN_UINT32, SERIN_UINT64};
    constexpr int kWidth = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return std::is_signed_v<T> ? kSigned[kWidth] : kUnsigned[kWidth];
  }
}

// A dense, row-major tensor in memory that someone else owns. Pointee is const unless the view may be written.
template <typename Pointee>
class BasicTensorView {
 public:
  using Element = std::remove_const_t<Pointee>;

  // `owner` keeps the data alive, for a view that has to hold its own.
  BasicTensorView(Pointee* data, size_t size, Shape shape, std::shared_ptr<const void> owner = nullptr)
      : data_(data), size_(size), shape_(std::move(shape)), owner_(std::move(owner)) {}
  BasicTensorView(const std::vector<Element>& values, Shape shape)
      : BasicTensorView(values.data(), values.size(), std::move(shape)) {}
  BasicTensorView(std::vector<Element>&& temporary, Shape shape) = delete;

  const Shape& shape() const { return shape_; }
  size_t size() const { return size_; }
  Pointee* data() const { return data_; }
  Pointee* begin() const { return data_; }
  Pointee* end() const { return data_ + size_; }
  Pointee& operator[](size_t index) const { return data_[index]; }

 private:
  Pointee* data_;
  size_t size_;
  Shape shape_;
  std::shared_ptr<const void> owner_;
};

template <typename T>
using TensorView = BasicTensorView<const T>;
template <typename T>
using MutableTensorView = BasicTensorView<T>;

// A tensor as the model declares it.
struct TensorInfo {
  explicit TensorInfo(const SerinTensorInfo& info)
      : name(info.name),
        dtype(info.dtype),
        scales(info.quantization.scales, info.quantization.scales + info.quantization.count),
        zero_points(info.quantization.zero_points, info.quantization.zero_points + info.quantization.count),
        quantized_axis(info.quantization.axis) {
    if (info.has_shape) shape.emplace(info.shape, info.shape + info.rank);
  }

  std::string name;
  SerinDType dtype;
  // With -1 for a free dimension. Absent if the rank is unknown.
  std::optional<Shape> shape;
  // real = scale * (stored - zero_point). Empty if the tensor is not quantised.
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  size_t quantized_axis;
};

// Which input or output is meant: a position, or a name.
class Key {
 public:
  template <typename Index, typename = std::enable_if_t<std::is_integral_v<Index>>>
  Key(Index index) : index_(static_cast<size_t>(index)) {}
  Key(const char* name) : name_(name ? name : "") {}
  Key(const std::string& name) : name_(name.c_str()) {}

 private:
  friend class Interpreter;
  size_t index_ = 0;
  const char* name_ = nullptr;
};

namespace internal {

template <typename T, void (*Free)(T*)>
struct Deleter {
  void operator()(T* handle) const { Free(handle); }
};

template <typename T, void (*Free)(T*)>
using Handle = std::unique_ptr<T, Deleter<T, Free>>;

// Calls a `_create` function, whose last argument is where the handle goes.
template <typename Owner, typename Function, typename... Arguments>
Status Create(Owner& owner, Function create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  SERIN_TRY(Status::Of(create(arguments..., &handle)));
  owner.reset(handle);
  return {};
}

// Calls `use` with the C form of a tensor.
template <typename T, typename Use>
Status WithView(const T* data, size_t size, const Shape& shape, Use use) {
  if constexpr (DTypeOf<T>() == SERIN_STRING) {
    std::vector<SerinString> strings(size);
    for (size_t i = 0; i < size; ++i) strings[i] = {data[i].data(), data[i].size()};
    return Status::Of(use({strings.data(), size * sizeof(SerinString), shape.data(), shape.size(), SERIN_STRING}));
  } else {
    return Status::Of(use({data, size * sizeof(T), shape.data(), shape.size(), DTypeOf<T>()}));
  }
}

// Checks the type of a C view. `label` is called only to name the tensor in a failure.
template <typename Pointee, typename View, typename Label>
Result<BasicTensorView<Pointee>> Typed(const View& view, Label label) {
  using T = std::remove_const_t<Pointee>;
  static_assert(!std::is_same_v<T, std::string>, "view strings as std::string_view");
  if (view.dtype != DTypeOf<T>()) {
    const std::string wanted = serin_dtype_name(DTypeOf<T>());
    return Status(SERIN_TYPE_MISMATCH, label() + " is " + serin_dtype_name(view.dtype) + ", not " + wanted);
  }
  Shape shape(view.shape, view.shape + view.rank);
  if constexpr (std::is_same_v<T, std::string_view>) {
    const auto* strings = static_cast<const SerinString*>(view.data);
    auto views = std::make_shared<std::vector<T>>(view.byte_size / sizeof(SerinString));
    for (size_t i = 0; i < views->size(); ++i) (*views)[i] = {strings[i].data, strings[i].size};
    return BasicTensorView<Pointee>(views->data(), views->size(), std::move(shape), views);
  } else {
    return BasicTensorView<Pointee>(static_cast<Pointee*>(view.data), view.byte_size / sizeof(T), std::move(shape));
  }
}

// Runs the app's code for a C callback, which may not throw.
template <typename Body>
SerinStatus CallBack(Body body) noexcept {
  const auto report = [](const Status& status) {
    if (!status.ok()) serin_set_error(status.message().c_str());
    return status.code();
  };
#if defined(__cpp_exceptions)
  try {
    return report(body());
  } catch (const std::exception& error) {
    return serin_set_error(error.what());
  } catch (...) {
    return serin_set_error("the app's code threw");
  }
#else
  return report(body());
#endif
}

}  // namespace internal

// ---- The app's own operators ----

// The inputs and outputs of one run of an Operator. It and its views are valid during Evaluate only.
class Evaluation {
 public:
  explicit Evaluation(SerinEvaluation* evaluation) : evaluation_(evaluation) {}

  template <typename T>
  Result<TensorView<T>> Input(size_t index) {
    SerinTensorView view;
    SERIN_TRY(Status::Of(serin_evaluation_input_view(evaluation_, index, &view)));
    return internal::Typed<const T>(view, [&] { return "input " + std::to_string(index); });
  }

  // An output to fill in place, if Operator::OutputShapes gave the shapes.
  template <typename T>
  Result<MutableTensorView<T>> MutableOutput(size_t index) {
    SerinMutableTensorView view;
    SERIN_TRY(Status::Of(serin_evaluation_output_mutable_view(evaluation_, index, &view)));
    return internal::Typed<T>(view, [&] { return "output " + std::to_string(index); });
  }

  template <typename T>
  Status SetOutput(size_t index, const BasicTensorView<T>& tensor) {
    const auto set = [&](SerinTensorView view) { return serin_evaluation_set_output(evaluation_, index, &view); };
    return internal::WithView(tensor.data(), tensor.size(), tensor.shape(), set);
  }

  // Fails if the invoke has been cancelled. An operator that may run for long asks now and then.
  Status CheckCancelled() { return Status::Of(serin_evaluation_check_cancelled(evaluation_)); }

 private:
  SerinEvaluation* evaluation_;
};

// The code for one node of one interpreter.
class Operator {
 public:
  virtual ~Operator() = default;

  // The shape of every output, from those of the inputs, some of which may be absent. The default, none, says that only
  // the values can tell. Answers are remembered, so this is not called each time that the shapes change.
  virtual Result<std::vector<Shape>> OutputShapes(const std::vector<std::optional<Shape>>& /*inputs*/) {
    return std::vector<Shape>();
  }

  // Computes every element of every output.
  virtual Status Evaluate(Evaluation& evaluation) = 0;
};

// Serin's operators, and those that the app adds or puts in their place.
class Resolver {
 public:
  // Makes the operator for a node from its custom options, which in .tflite files are usually a FlexBuffers map.
  using Factory = std::function<Result<std::unique_ptr<Operator>>(std::string_view options)>;
  using Native = internal::Handle<SerinResolver, serin_resolver_free>;

  // Serin's own operators alone.
  Resolver() = default;

  // Serin's own operators, and those that `add_operators` adds.
  explicit Resolver(const std::function<void(Resolver&)>& add_operators) { add_operators(*this); }

  // Supplies the operator that models call `name`: a custom one, or a builtin such as TANH.
  Resolver& Add(std::string name, Factory create) {
    factories_.emplace_back(std::move(name), std::make_shared<Factory>(std::move(create)));
    return *this;
  }

  // The resolver for the C API.
  Result<Native> ToNative() const {
    Native resolver;
    SERIN_TRY(internal::Create(resolver, serin_resolver_create));
    for (const auto& [name, factory] : factories_) {
      const SerinOperator functions = {new Shared(factory), Create, OutputShapes, Evaluate, Destroy, Release};
      SERIN_TRY(Status::Of(serin_resolver_add(resolver.get(), name.c_str(), &functions)));
    }
    return resolver;
  }

 private:
  using Shared = std::shared_ptr<Factory>;

  struct State {
    std::unique_ptr<Operator> code;
    size_t input_count;
  };

  static SerinStatus Create(void* factory, const SerinNode* node, void** state) {
    return internal::CallBack([&]() -> Status {
      SerinString options;
      SERIN_TRY(Status::Of(serin_node_options(node, &options)));
      auto code = (**static_cast<Shared*>(factory))({options.data, options.size});
      SERIN_TRY(code.status());
      if (!code.value()) return {SERIN_CALLBACK, "the factory returned null"};
      *state = new State{std::move(code).value(), serin_node_input_count(node)};
      return {};
    });
  }

  static SerinStatus OutputShapes(void*, void* state, SerinShapes* shapes) {
    return internal::CallBack([&]() -> Status {
      std::vector<std::optional<Shape>> inputs(static_cast<State*>(state)->input_count);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const int64_t* sizes;
        size_t rank;
        if (serin_shapes_input(shapes, i, &sizes, &rank) == SERIN_OK) inputs[i].emplace(sizes, sizes + rank);
      }
      const auto outputs = static_cast<State*>(state)->code->OutputShapes(inputs);
      SERIN_TRY(outputs.status());
      for (size_t i = 0; i < outputs->size(); ++i) {
        const Shape& shape = outputs.value()[i];
        SERIN_TRY(Status::Of(serin_shapes_set_output(shapes, i, shape.data(), shape.size())));
      }
      return {};
    });
  }

  static SerinStatus Evaluate(void*, void* state, SerinEvaluation* native) {
    Evaluation evaluation(native);
    return internal::CallBack([&] { return static_cast<State*>(state)->code->Evaluate(evaluation); });
  }

  static void Destroy(void*, void* state) { delete static_cast<State*>(state); }
  static void Release(void* factory) { delete static_cast<Shared*>(factory); }

  std::vector<std::pair<std::string, Shared>> factories_;
};

// ---- Running a model ----

struct InterpreterOptions {
  using Native = internal::Handle<SerinInterpreterOptions, serin_interpreter_options_free>;

  // How many threads an invoke uses, the caller's among them. Zero lets Serin choose.
  int32_t threads = 1;
  // Caps the instruction set, with a name such as "scalar", "avx2" or "neon".
  std::optional<std::string> isa;
  // Lets float layers, and the tensors between them, use half precision on Arm CPUs that have it, which is
  // faster and less exact. Inputs and outputs keep their types. Other CPUs ignore it.
  bool half_precision = false;
  // The signature that is selected at first. Feeds and fetches apply to it.
  std::optional<std::string> signature;
  // Tensors that become the first inputs, in place of what computes them.
  std::vector<std::string> feeds;
  // If there are any, the tensors that become the outputs.
  std::vector<std::string> fetches;
  Resolver resolver;

  // The options for the C API.
  Result<Native> ToNative() const {
    Native owner;
    SERIN_TRY(internal::Create(owner, serin_interpreter_options_create));
    SerinInterpreterOptions* options = owner.get();
    SERIN_TRY(Status::Of(serin_interpreter_options_set_threads(options, threads)));
    if (isa) SERIN_TRY(Status::Of(serin_interpreter_options_set_isa(options, isa->c_str())));
    SERIN_TRY(Status::Of(serin_interpreter_options_set_half_precision(options, half_precision)));
    if (signature) SERIN_TRY(Status::Of(serin_interpreter_options_set_signature(options, signature->c_str())));
    for (const auto& name : feeds) SERIN_TRY(Status::Of(serin_interpreter_options_add_feed(options, name.c_str())));
    for (const auto& name : fetches) SERIN_TRY(Status::Of(serin_interpreter_options_add_fetch(options, name.c_str())));
    const auto operators = resolver.ToNative();
    SERIN_TRY(operators.status());
    SERIN_TRY(Status::Of(serin_interpreter_options_set_resolver(options, operators->get())));
    return owner;
  }
};

// Runs a model. Inputs start as zeros, and keep their values until they are set again.
class Interpreter {
 public:
  using Native = internal::Handle<SerinInterpreter, serin_interpreter_free>;

  explicit Interpreter(Native handle) : handle_(std::move(handle)) {}

  // The handle, for the calls of the C API that have no form here.
  SerinInterpreter* get() const { return handle_.get(); }

  // Selects the signature that later calls apply to, or with nullptr the primary graph. Each keeps its own inputs and
  // outputs, and they all share the model's state.
  Status SelectSignature(const char* name) { return Status::Of(serin_interpreter_select_signature(get(), name)); }

  size_t InputCount() const { return serin_interpreter_input_count(get()); }
  size_t OutputCount() const { return serin_interpreter_output_count(get()); }
  Result<TensorInfo> InputInfo(Key key) const { return Info(key, kInputs); }
  Result<TensorInfo> OutputInfo(Key key) const { return Info(key, kOutputs); }

  // Copies a tensor into an input. Only the first dimension and free ones may have new sizes.
  template <typename T>
  Status SetInput(Key key, const BasicTensorView<T>& tensor) {
    SERIN_TRY(Find(key, kInputs));
    const auto set = [&](SerinTensorView view) { return serin_interpreter_set_input(get(), key.index_, &view); };
    return internal::WithView(tensor.data(), tensor.size(), tensor.shape(), set);
  }

  // Copies numbers or strings into an input, which keeps its shape unless that is one free dimension.
  template <typename T>
  Status SetInput(Key key, const std::vector<T>& values) {
    SERIN_TRY(Find(key, kInputs));
    const auto set = [&](SerinTensorView view) {
      if (view.dtype != SERIN_STRING) {
        return serin_interpreter_set_input_values(get(), key.index_, DTypeOf<T>(), view.data, view.byte_size);
      }
      const auto* strings = static_cast<const SerinString*>(view.data);
      return serin_interpreter_set_input_strings(get(), key.index_, strings, values.size());
    };
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<uint8_t> bytes(values.begin(), values.end());
      return internal::WithView(bytes.data(), bytes.size(), {}, set);
    } else {
      return internal::WithView(values.data(), values.size(), {}, set);
    }
  }

  // Sets an input of one string.
  Status SetInput(Key key, std::string_view text) { return SetInput(key, std::vector<std::string_view>{text}); }

  // Converts a number to the type of an input that has one element. A value that does not fit is an error.
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Status SetInput(Key key, T value) {
    SERIN_TRY(Find(key, kInputs));
    if constexpr (std::is_floating_point_v<T>) {
      return Status::Of(serin_interpreter_set_input_scalar_float(get(), key.index_, static_cast<double>(value)));
    } else {
      if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(int64_t)) {
        if (value > static_cast<T>(INT64_MAX)) return SetInput(key, std::vector<T>{value});
      }
      return Status::Of(serin_interpreter_set_input_scalar_int(get(), key.index_, static_cast<int64_t>(value)));
    }
  }

  // Converts real numbers into a quantised input, or one of any float type.
  Status QuantizeInput(Key key, const std::vector<float>& values) {
    SERIN_TRY(Find(key, kInputs));
    return Status::Of(serin_interpreter_set_input_floats(get(), key.index_, values.data(), values.size()));
  }

  // Gives an input a shape of any rank. If the shape is new, the input is zeroed.
  Status ResizeInput(Key key, const Shape& shape) {
    SERIN_TRY(Find(key, kInputs));
    return Status::Of(serin_interpreter_resize_input(get(), key.index_, shape.data(), shape.size()));
  }

  // An input to fill in place, with no copy. It is valid until the input is resized.
  template <typename T>
  Result<MutableTensorView<T>> MutableInput(Key key) {
    SerinMutableTensorView view;
    SERIN_TRY(Find(key, kInputs));
    SERIN_TRY(Status::Of(serin_interpreter_input_mutable_view(get(), key.index_, &view)));
    return internal::Typed<T>(view, [&] { return Label(key, kInputs); });
  }

  // Makes an output and an input one buffer, so that each invoke reads what the last one wrote, with no copy. It starts
  // with the input's value. This ends the views of the input and of all the outputs.
  Status Carry(Key output, Key input) {
    SERIN_TRY(Find(output, kOutputs));
    SERIN_TRY(Find(input, kInputs));
    return Status::Of(serin_interpreter_carry(get(), output.index_, input.index_));
  }

  // The same into an input of any signature, or with nullptr of the primary graph. All that is carried together is one
  // buffer.
  Status CarryTo(Key output, const char* signature, const char* input) {
    SERIN_TRY(Find(output, kOutputs));
    return Status::Of(serin_interpreter_carry_to(get(), output.index_, signature, input));
  }

  // Plans for the present input shapes, which the first invoke otherwise does. Static output shapes are then known.
  Status Prepare() { return Status::Of(serin_interpreter_prepare(get())); }

  Status Invoke() { return Status::Of(serin_interpreter_invoke(get())); }

  // Sets exactly the inputs that the model wants, in order, and invokes.
  template <typename... T>
  Status Predict(const BasicTensorView<T>&... inputs) {
    return PredictWith(nullptr, {}, inputs...);
  }

  // As above, with a name for each. Each input that the outputs depend on must be there.
  template <typename... T>
  Status Predict(const std::array<const char*, sizeof...(T)>& names, const BasicTensorView<T>&... inputs) {
    return PredictWith(names.data(), {}, inputs...);
  }

  // Starts an invoke in the background. Cancel stops it, and so does destroying the interpreter.
  std::future<Status> InvokeAsync() {
    const auto complete = [](void* own, SerinStatus code) {
      std::unique_ptr<std::promise<Status>>(static_cast<std::promise<Status>*>(own))->set_value(Status::Of(code));
    };
    auto* promise = new std::promise<Status>;
    auto future = promise->get_future();
    const SerinStatus code = serin_interpreter_invoke_async(get(), nullptr, complete, promise);
    if (code != SERIN_OK) complete(promise, code);
    return future;
  }

  // Makes the invoke in progress, if there is one, fail with SERIN_CANCELLED. Any thread may call it.
  void Cancel() const { serin_interpreter_cancel(get()); }

  // Puts variables, hash tables and recurrent state back as they were at the start, and zeroes the carried inputs.
  Status ResetState() { return Status::Of(serin_interpreter_reset_state(get())); }

  // An output with no copy, valid until the next Invoke or Prepare. For strings, T is std::string_view.
  template <typename T>
  Result<TensorView<T>> OutputView(Key key) const {
    SerinTensorView view;
    SERIN_TRY(Find(key, kOutputs));
    SERIN_TRY(Status::Of(serin_interpreter_output_view(get(), key.index_, &view)));
    return internal::Typed<const T>(view, [&] { return Label(key, kOutputs); });
  }

  // A copy of an output's elements. For strings, T is std::string, or std::string_view to leave the text in place.
  template <typename T>
  Result<std::vector<T>> Output(Key key) const {
    const auto view = OutputView<std::conditional_t<DTypeOf<T>() == SERIN_STRING, std::string_view, T>>(key);
    SERIN_TRY(view.status());
    return std::vector<T>(view->begin(), view->end());
  }

  // The real numbers that an output stands for, whether it is quantised or not.
  Result<std::vector<float>> DequantizeOutput(Key key) const {
    SerinTensorView view;
    SERIN_TRY(Find(key, kOutputs));
    SERIN_TRY(Status::Of(serin_interpreter_output_view(get(), key.index_, &view)));
    size_t count = 1;
    for (size_t axis = 0; axis < view.rank; ++axis) count *= static_cast<size_t>(view.shape[axis]);
    std::vector<float> values(count);
    SERIN_TRY(Status::Of(serin_interpreter_output_floats(get(), key.index_, values.data(), count)));
    return values;
  }

 private:
  struct Side {
    const char* role;
    decltype(&serin_interpreter_input_index) index;
    decltype(&serin_interpreter_input_info) info;
  };
  static constexpr Side kInputs = {"input", serin_interpreter_input_index, serin_interpreter_input_info};
  static constexpr Side kOutputs = {"output", serin_interpreter_output_index, serin_interpreter_output_info};

  Status PredictWith(const char* const* names, std::vector<SerinTensorView> views) {
    return Status::Of(serin_interpreter_predict(get(), names, views.data(), views.size()));
  }

  // Recursive, because a view of strings lives only during WithView.
  template <typename T, typename... Rest>
  Status PredictWith(const char* const* names, std::vector<SerinTensorView> views, const BasicTensorView<T>& next,
                     const Rest&... rest) {
    return internal::WithView(next.data(), next.size(), next.shape(), [&](SerinTensorView view) {
      views.push_back(view);
      return PredictWith(names, std::move(views), rest...).code();
    });
  }

  // Turns a name into a position.
  Status Find(Key& key, const Side& side) const {
    return key.name_ ? Status::Of(side.index(get(), std::exchange(key.name_, nullptr), &key.index_)) : Status();
  }

  Result<TensorInfo> Info(Key key, const Side& side) const {
    SerinTensorInfo info;
    SERIN_TRY(Find(key, side));
    SERIN_TRY(Status::Of(side.info(get(), key.index_, &info)));
    return TensorInfo(info);
  }

  std::string Label(Key key, const Side& side) const {
    const auto info = Info(key, side);
    return side.role + (info.ok() ? " '" + info->name + "'" : "");
  }

  Native handle_;
};

// Fetches the files of models from one kind of place. It is called on threads of Serin's, several at once, and must not
// throw. `fetch` writes the whole of one file with the `serin_request_` calls.
struct LoadHandler {
  std::function<bool(std::string_view url)> matches;
  std::function<Status(SerinRequest* request)> fetch;

  // The handler for the C API, which holds a copy until it is released.
  SerinLoadHandler ToNative() const {
    const auto ask = [](void* own, const char* url) { return static_cast<LoadHandler*>(own)->matches(url); };
    const auto get = [](void* own, SerinRequest* request) {
      const Status status = static_cast<LoadHandler*>(own)->fetch(request);
      return status.ok() ? SERIN_OK : (serin_set_error(status.message().c_str()), status.code());
    };
    const auto release = [](void* own) { delete static_cast<LoadHandler*>(own); };
    return {new LoadHandler(*this), matches ? +ask : nullptr, fetch ? +get : nullptr, release};
  }
};

struct ModelOptions {
  using Native = internal::Handle<SerinModelOptions, serin_model_options_free>;

  // The path or the URL of the file that holds or lists the weights, for formats that keep them apart from the graph.
  std::optional<std::string> weights;
  // What the model and its interpreters are held to, where that is not the default.
  std::map<SerinLimit, uint64_t> limits;
  // A Keras model's, from keras::CustomObjects in serin_keras.hpp.
  std::function<Status(SerinModelOptions*)> custom_objects;
  // The folder that holds a TF.js model's shards, if they are not beside its manifest.
  std::optional<std::string> weight_prefix;
  // By name, the handlers for the URLs that they match. If several match one URL, the load fails and names them.
  std::map<std::string, LoadHandler> handlers;
  // The client for the HTTP URLs that no handler matches. Builds for phones have none of their own.
  std::optional<LoadHandler> http_client;
  // The headers of every request. They do not follow a redirect to another origin.
  std::map<std::string, std::string> headers;
  // The user and the password for HTTP's basic authentication.
  std::optional<std::pair<std::string, std::string>> credentials;
  // How long a load waits while nothing arrives.
  uint64_t timeout_milliseconds = 30000;
  // Whether the URL is that of a TensorFlow Hub module.
  bool tf_hub = false;
  // Told how far a load has come, from 0 to 1, and how many bytes it has fetched. It must not throw.
  std::function<void(double fraction, uint64_t bytes)> progress;

  // The options for the C API.
  Result<Native> ToNative() const {
    Native options;
    SERIN_TRY(internal::Create(options, serin_model_options_create));
    if (weights) SERIN_TRY(Status::Of(serin_model_options_set_weights(options.get(), weights->c_str())));
    if (custom_objects) SERIN_TRY(custom_objects(options.get()));
    for (const auto& [limit, value] : limits) {
      SERIN_TRY(Status::Of(serin_model_options_set_limit(options.get(), limit, value)));
    }
    SERIN_TRY(SetRemote(options.get()));
    return options;
  }

 private:
  Status SetRemote(SerinModelOptions* options) const {
    if (weight_prefix) SERIN_TRY(Status::Of(serin_model_options_set_weight_prefix(options, weight_prefix->c_str())));
    for (const auto& [name, handler] : handlers) {
      const SerinLoadHandler native = handler.ToNative();
      SERIN_TRY(Status::Of(serin_model_options_add_handler(options, name.c_str(), &native)));
    }
    if (http_client) {
      const SerinLoadHandler native = http_client->ToNative();
      SERIN_TRY(Status::Of(serin_model_options_set_http_client(options, &native)));
    }
    for (const auto& [name, value] : headers) {
      SERIN_TRY(Status::Of(serin_model_options_set_header(options, name.c_str(), value.c_str())));
    }
    if (credentials) {
      const auto& [user, password] = *credentials;
      SERIN_TRY(Status::Of(serin_model_options_set_credentials(options, user.c_str(), password.c_str())));
    }
    if (progress) {
      using Progress = decltype(progress);
      const auto report = [](void* own, double part, uint64_t bytes) { (*static_cast<Progress*>(own))(part, bytes); };
      const auto release = [](void* own) { delete static_cast<Progress*>(own); };
      SERIN_TRY(Status::Of(serin_model_options_set_progress(options, report, release, new Progress(progress))));
    }
    SERIN_TRY(Status::Of(serin_model_options_set_tf_hub(options, tf_hub)));
    return Status::Of(serin_model_options_set_timeout(options, timeout_milliseconds));
  }
};

// A loaded model, which creates interpreters. They share its weights and keep it alive. Copies are cheap.
class Executor {
 public:
  using Native = internal::Handle<SerinModel, serin_model_free>;

  explicit Executor(Native model) : model_(std::move(model)) {}

  // Maps a file. Deleting or replacing it is safe; writing to it makes later calls fail.
  static Result<Executor> FromFile(const std::string& path, const ModelOptions& options = {}) {
    return Load(options, serin_model_create_from_file, path.c_str());
  }

  // Loads from a URL or a path, on this thread.
  static Result<Executor> FromUrl(const std::string& url, const ModelOptions& options = {}) {
    return Load(options, [&](const SerinModelOptions* native, SerinModel** out) {
      return serin_model_create_from_url(url.c_str(), native, nullptr, out);
    });
  }

  // Starts to load from a URL or a path in the background. `token`, if there is one, cancels it.
  static std::future<Result<Executor>> LoadAsync(const std::string& url, const ModelOptions& options = {},
                                                 const SerinCancelToken* token = nullptr) {
    using Promise = std::promise<Result<Executor>>;
    const auto complete = [](void* own, SerinStatus code, SerinModel* model) {
      const std::unique_ptr<Promise> promise(static_cast<Promise*>(own));
      promise->set_value(model ? Result<Executor>(Executor(Native(model))) : Result<Executor>(Status::Of(code)));
    };
    auto* promise = new Promise;
    auto future = promise->get_future();
    const auto native = options.ToNative();
    const SerinStatus code =
        native.ok() ? serin_model_create_async(url.c_str(), native->get(), token, complete, promise) : native.status().code();
    if (code != SERIN_OK) complete(promise, code, nullptr);
    return future;
  }

  // Maps part of an open file, such as an Android asset. The descriptor may be closed at once.
  static Result<Executor> FromDescriptor(int fd, uint64_t offset, uint64_t size, const ModelOptions& options = {}) {
    return Load(options, serin_model_create_from_fd, fd, offset, size);
  }

  // Loads a copy of the bytes.
  static Result<Executor> FromBytes(const void* data, size_t size, const ModelOptions& options = {}) {
    return Load(options, serin_model_create_from_bytes, data, size);
  }

  // Loads from a buffer of any alignment, with no copy. It must stay unchanged for as long as the executor and its
  // interpreters live; `owner`, if there is one, is kept that long.
  static Result<Executor> FromBuffer(const void* data, size_t size, std::shared_ptr<const void> owner = nullptr,
                                     const ModelOptions& options = {}) {
    using Owner = std::shared_ptr<const void>;
    return Load(options, [&](const SerinModelOptions* native, SerinModel** out) {
      const auto release = [](void* kept) { delete static_cast<Owner*>(kept); };
      return serin_model_create_from_buffer(data, size, release, new Owner(std::move(owner)), native, out);
    });
  }

  // As FromBuffer, for a model that is a field of a larger file: a flatbuffers::Vector<uint8_t>, or anything else that
  // has data() and size(). A null pointer, which is how FlatBuffers gives an absent field, is an error.
  template <typename Bytes>
  static Result<Executor> FromEmbedded(const Bytes* model, std::shared_ptr<const void> owner = nullptr,
                                       const ModelOptions& options = {}) {
    if (!model) return Status(SERIN_NULL_POINTER, "the embedded model is absent");
    return FromBuffer(model->data(), model->size() * sizeof(*model->data()), std::move(owner), options);
  }

  // The handle, for the calls of the C API that have no form here.
  const SerinModel* get() const { return model_.get(); }

  // The names of the model's entry points. Many models have none.
  std::vector<std::string> Signatures() const {
    std::vector<std::string> names;
    SerinSignatureInfo signature;
    for (size_t i = 0; i < serin_model_signature_count(get()); ++i) {
      if (serin_model_signature_info(get(), i, &signature) == SERIN_OK) names.emplace_back(signature.name);
    }
    return names;
  }

  // For a TensorFlow graph, the format's versions as "producer.minConsumer"; empty for other models.
  std::string Version() const { return serin_model_version(get()); }

  // The weights, or another constant, with this name, valid while the executor lives.
  template <typename T>
  Result<TensorView<T>> Constant(const std::string& name) const {
    SerinTensorView view;
    SERIN_TRY(Status::Of(serin_model_constant_view(get(), name.c_str(), &view)));
    return internal::Typed<const T>(view, [&] { return "'" + name + "'"; });
  }

  // A blob that the file carries beside the graph, valid while the executor lives.
  Result<std::string_view> Metadata(const std::string& name) const {
    SerinString blob;
    SERIN_TRY(Status::Of(serin_model_metadata(get(), name.c_str(), &blob)));
    return std::string_view(blob.data, blob.size);
  }

  // If the model needs operators that are missing, the status is SERIN_UNSUPPORTED, and the message names them all.
  Result<Interpreter> CreateInterpreter(const InterpreterOptions& options = {}) const {
    const auto native = options.ToNative();
    SERIN_TRY(native.status());
    Interpreter::Native interpreter;
    SERIN_TRY(internal::Create(interpreter, serin_interpreter_create, get(), native->get()));
    return Interpreter(std::move(interpreter));
  }

 private:
  template <typename Function, typename... Source>
  static Result<Executor> Load(const ModelOptions& options, Function create, Source... source) {
    const auto native = options.ToNative();
    SERIN_TRY(native.status());
    Native model;
    SERIN_TRY(internal::Create(model, create, source..., native->get()));
    return Executor(std::move(model));
  }

  std::shared_ptr<SerinModel> model_;
};

}  // namespace serin

#endif  // SERIN_HPP

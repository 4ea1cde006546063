// Serin's pipelines for C++17: from a photo, a sound or a sentence to an answer. serin.h gives the details.

#ifndef SERIN_PIPELINE_HPP
#define SERIN_PIPELINE_HPP

#include <array>

#include "serin.hpp"

namespace serin {

// One value for one of a pipeline's inputs. It borrows what it is made from, so make it in the call that takes it.
class Input {
 public:
  // The contents of a file or a message: JPEG, PNG, WAV, UTF-8 text or a tf.Example.
  Input(std::string_view bytes) : native_{nullptr, SERIN_INPUT_BYTES, bytes.data(), bytes.size()} {}
  Input(const std::string& bytes) : Input(std::string_view(bytes)) {}
  Input(const char* text) : Input(std::string_view(text ? text : "")) {}
  Input(const std::vector<uint8_t>& bytes) : native_{nullptr, SERIN_INPUT_BYTES, bytes.data(), bytes.size()} {}
  Input(const SerinFrame& frame) : native_{nullptr, SERIN_INPUT_FRAME, &frame, 0} {}
  Input(const SerinAudio& audio) : native_{nullptr, SERIN_INPUT_AUDIO, &audio, 0} {}
  Input(const SerinTensorView& tensor) : native_{nullptr, SERIN_INPUT_TENSOR, &tensor, 0} {}

  template <typename T>
  Input(const BasicTensorView<T>& tensor) {
    constexpr SerinDType kType = DTypeOf<std::remove_const_t<T>>();
    static_assert(kType != SERIN_STRING, "give each string as an Input of its own");
    const Shape& shape = tensor.shape();
    view_ = std::make_shared<SerinTensorView>(
        SerinTensorView{tensor.data(), tensor.size() * sizeof(T), shape.data(), shape.size(), kType});
    native_ = {nullptr, SERIN_INPUT_TENSOR, view_.get(), 0};
  }

  // This value, for the input with this name. Without one, it is for the pipeline's only input.
  Input Named(const char* name) const {
    Input named = *this;
    named.native_.name = name;
    return named;
  }

 private:
  friend class Pipeline;
  SerinInput native_;
  std::shared_ptr<SerinTensorView> view_;
};

// A rectangle that is turned about its centre.
struct TurnedBox {
  std::array<float, 2> center;
  // The width and the height before it is turned.
  std::array<float, 2> size;
  // Clockwise, in radians.
  float angle;
};

// Which pixels belong to one object: a grid of cells over a rectangle of the source picture.
struct InstanceMask {
  // Row by row: 1 for a cell of the object, and 0 for any other.
  std::vector<uint8_t> values;
  size_t width;
  size_t height;
  // Left, top, right and bottom.
  std::array<float, 4> region;
};

// A class with a score and, where it has one, a place in the upright source picture or in the sound.
struct Finding {
  explicit Finding(const SerinFinding& native)
      : output(native.output.data, native.output.size),
        label(native.label.data, native.label.size),
        index(native.index),
        score(native.score) {
    if (native.has_bounds) bounds = {native.bounds[0], native.bounds[1], native.bounds[2], native.bounds[3]};
    if (native.has_seconds) seconds = {native.seconds[0], native.seconds[1]};
    for (size_t i = 0; i < native.keypoint_count; ++i) {
      keypoints.push_back({native.keypoints[2 * i], native.keypoints[2 * i + 1]});
    }
  }

  std::string output;
  std::string label;
  size_t index;
  float score;
  // Left, top, right and bottom.
  std::optional<std::array<float, 4>> bounds;
  // The start and the end of the window of sound.
  std::optional<std::array<float, 2>> seconds;
  std::vector<std::array<float, 2>> keypoints;
  // Each of these four is empty, or has an entry for each point. SerinKeypoints says what they mean.
  std::vector<float> keypoint_depths;
  std::vector<float> keypoint_scores;
  std::vector<std::string> keypoint_names;
  std::vector<std::array<float, 3>> world_keypoints;
  // The pairs of points that a drawing joins.
  std::vector<std::array<size_t, 2>> skeleton;
  std::optional<TurnedBox> turned_box;
  std::optional<InstanceMask> mask;
  // In a chain, the position among the findings of the object that this one says something of.
  std::optional<size_t> parent;
};

namespace internal {

inline void AddKeypoints(const SerinAnswer* answer, size_t index, Finding& finding) {
  SerinKeypoints points;
  if (serin_answer_keypoints(answer, index, &points) != SERIN_OK) return;
  if (points.depths) finding.keypoint_depths.assign(points.depths, points.depths + points.count);
  if (points.scores) finding.keypoint_scores.assign(points.scores, points.scores + points.count);
  for (size_t i = 0; points.world && i < points.count; ++i) {
    finding.world_keypoints.push_back({points.world[3 * i], points.world[3 * i + 1], points.world[3 * i + 2]});
  }
  for (size_t i = 0; i < points.line_count; ++i) {
    finding.skeleton.push_back({points.lines[2 * i], points.lines[2 * i + 1]});
  }
  bool has_names = false;
  SerinString name;
  for (size_t i = 0; i < points.count && serin_answer_keypoint_name(answer, index, i, &name) == SERIN_OK; ++i) {
    finding.keypoint_names.emplace_back(name.data, name.size);
    has_names |= name.size > 0;
  }
  if (!has_names) finding.keypoint_names.clear();
}

// Adds all that a SerinFinding does not hold.
inline void AddDetails(const SerinAnswer* answer, size_t index, Finding& finding) {
  AddKeypoints(answer, index, finding);
  SerinTurnedBox box;
  if (serin_answer_turned_box(answer, index, &box) == SERIN_OK && box.is_present) {
    finding.turned_box = TurnedBox{{box.center[0], box.center[1]}, {box.size[0], box.size[1]}, box.angle};
  }
  SerinInstanceMask mask;
  if (serin_answer_mask(answer, index, &mask) == SERIN_OK && mask.values) {
    const std::array<float, 4> region = {mask.region[0], mask.region[1], mask.region[2], mask.region[3]};
    std::vector<uint8_t> values(mask.values, mask.values + mask.width * mask.height);
    finding.mask = InstanceMask{std::move(values), mask.width, mask.height, region};
  }
  int64_t parent;
  if (serin_answer_parent(answer, index, &parent) == SERIN_OK && parent >= 0) {
    finding.parent = static_cast<size_t>(parent);
  }
}

template <typename Owner, typename Name>
std::vector<std::string> TensorNames(const Owner* owner, size_t count, Name name) {
  std::vector<std::string> names;
  SerinString text;
  while (names.size() < count && name(owner, names.size(), &text) == SERIN_OK) names.emplace_back(text.data, text.size);
  return names;
}

}  // namespace internal

// The result for one item: what was found in it, and any tensors, such as a mask or an embedding.
class Answer {
 public:
  // The handle, which is null until a pipeline has filled it.
  const SerinAnswer* get() const { return handle_.get(); }

  // By output, then by window of sound, then from the best down.
  std::vector<Finding> Findings() const {
    std::vector<Finding> findings;
    SerinFinding finding;
    for (size_t i = 0; i < serin_answer_finding_count(get()); ++i) {
      if (serin_answer_finding(get(), i, &finding) != SERIN_OK) continue;
      internal::AddDetails(get(), i, findings.emplace_back(finding));
    }
    return findings;
  }

  std::vector<std::string> TensorNames() const {
    return internal::TensorNames(get(), serin_answer_tensor_count(get()), serin_answer_tensor_name);
  }

  // A tensor with no copy, valid until the answer is filled again or destroyed.
  template <typename T>
  Result<TensorView<T>> Tensor(const std::string& name) const {
    SerinTensorView view;
    SERIN_TRY(Status::Of(serin_answer_tensor(get(), name.c_str(), &view)));
    return internal::Typed<const T>(view, [&] { return "tensor '" + name + "'"; });
  }

 private:
  friend class Pipeline;
  Status Create() { return handle_ ? Status() : internal::Create(handle_, serin_answer_create); }
  internal::Handle<SerinAnswer, serin_answer_free> handle_;
};

// One call of the app's own decoder, preprocessor, inference step or postprocessor. It holds the named tensors that
// have reached this point, and those that it holds at the end go on. It and its views are valid during the call only.
class Stage {
 public:
  using Function = std::function<Status(Stage&)>;

  explicit Stage(SerinStage* stage) : stage_(stage) {}

  // JSON: the stage's `arguments`, the pipeline's `parameters` and, for a decoder, its feature.
  std::string_view Arguments() const { return Json(serin_stage_arguments); }
  std::string_view Parameters() const { return Json(serin_stage_parameters); }
  std::string_view Feature() const { return Json(serin_stage_feature); }

  std::vector<std::string> TensorNames() const {
    return internal::TensorNames(stage_, serin_stage_tensor_count(stage_), serin_stage_tensor_name);
  }

  // The tensor with this name, or the first.
  template <typename T>
  Result<TensorView<T>> Tensor(const char* name = nullptr) {
    SerinTensorView view;
    SERIN_TRY(Status::Of(serin_stage_tensor(stage_, name, &view)));
    return internal::Typed<const T>(view, [&] { return std::string(name ? name : "the tensor"); });
  }

  // Copies a tensor in place of the one with this name, or of the first. A new name adds one.
  template <typename T>
  Status SetTensor(const BasicTensorView<T>& tensor, const char* name = nullptr) {
    const auto set = [&](SerinTensorView view) { return serin_stage_set_tensor(stage_, name, &view); };
    return internal::WithView(tensor.data(), tensor.size(), tensor.shape(), set);
  }

  Status Clear() { return Status::Of(serin_stage_clear(stage_)); }

  // Does to the tensors what Serin would do here: decodes them, runs the model, or runs the `outputs`.
  Status RunDefault() { return Status::Of(serin_stage_run_default(stage_)); }

 private:
  std::string_view Json(decltype(&serin_stage_arguments) get) const {
    SerinString json = {"", 0};
    get(stage_, &json);
    return {json.data, json.size};
  }

  SerinStage* stage_;
};

struct PipelineOptions {
  using Native = internal::Handle<SerinPipelineOptions, serin_pipeline_options_free>;

  // Pipeline files, each of which changes what is described so far. The files that one names are found beside it.
  std::vector<std::string> files;
  // The text of one more, such as {"outputs": {"top_k": 3}}.
  std::optional<std::string> json;
  // One of the pipeline's named signatures, in place of "default".
  std::optional<std::string> signature;
  // The threads, the instruction set and the resolver. Which part of the model runs is the pipeline file's choice.
  InterpreterOptions interpreter;
  // The functions that pipeline files name. A decoder may be called on several threads at once.
  std::vector<std::pair<std::string, Stage::Function>> stages;

  // The options for the C API.
  Result<Native> ToNative() const {
    Native owner;
    SERIN_TRY(internal::Create(owner, serin_pipeline_options_create));
    SerinPipelineOptions* options = owner.get();
    for (const auto& file : files) SERIN_TRY(Status::Of(serin_pipeline_options_add_file(options, file.c_str())));
    if (json) SERIN_TRY(Status::Of(serin_pipeline_options_add_json(options, json->c_str())));
    if (signature) SERIN_TRY(Status::Of(serin_pipeline_options_set_signature(options, signature->c_str())));
    const auto base = interpreter.ToNative();
    SERIN_TRY(base.status());
    SERIN_TRY(Status::Of(serin_pipeline_options_set_interpreter(options, base->get())));
    const auto call = [](void* function, SerinStage* native) {
      Stage stage(native);
      return internal::CallBack([&] { return (*static_cast<Stage::Function*>(function))(stage); });
    };
    const auto release = [](void* function) { delete static_cast<Stage::Function*>(function); };
    for (const auto& [name, function] : stages) {
      auto* copy = new Stage::Function(function);
      SERIN_TRY(Status::Of(serin_pipeline_options_add_stage(options, name.c_str(), call, copy, release)));
    }
    return owner;
  }
};

// Decoders, a model and postprocessors behind one call. It keeps its model alive, and serves one call at a time.
class Pipeline {
 public:
  // The pipeline that the bundle or the model's metadata describes, as the options change it.
  static Result<Pipeline> Create(const Executor& model, const PipelineOptions& options = {}) {
    const auto native = options.ToNative();
    SERIN_TRY(native.status());
    Pipeline pipeline;
    SERIN_TRY(internal::Create(pipeline.handle_, serin_pipeline_create, model.get(), native->get()));
    return pipeline;
  }

  // Writes the model, every signature and all their files as one bundle, which loads as a model does.
  static Status Export(const Executor& model, const PipelineOptions& options, const std::string& path) {
    const auto native = options.ToNative();
    SERIN_TRY(native.status());
    return Status::Of(serin_pipeline_export(model.get(), native->get(), path.c_str()));
  }

  // The handle, for the calls of the C API that have no form here.
  SerinPipeline* get() const { return handle_.get(); }

  // The chosen signature in full, as a JSON object with the keys of a pipeline file.
  std::string Description() const {
    const char* json = "";
    serin_pipeline_description(get(), &json);
    return json;
  }

  std::vector<std::string> Signatures() const {
    std::vector<std::string> names;
    const char* name;
    for (size_t i = 0; i < serin_pipeline_signature_count(get()); ++i) {
      if (serin_pipeline_signature_name(get(), i, &name) == SERIN_OK) names.emplace_back(name);
    }
    return names;
  }

  // Fills an earlier answer again, so that a stream of frames allocates nothing.
  Status RunInto(const Input& input, Answer& answer, const SerinCancelToken* token = nullptr) {
    SERIN_TRY(answer.Create());
    return Status::Of(serin_pipeline_run(get(), &input.native_, 1, token, answer.handle_.get()));
  }

  Result<Answer> Run(const Input& input, const SerinCancelToken* token = nullptr) {
    return RunNamed({input}, token);
  }

  // Answers for named values. A repeated name makes a sequence.
  Result<Answer> RunNamed(const std::vector<Input>& inputs, const SerinCancelToken* token = nullptr) {
    std::vector<SerinInput> natives;
    for (const Input& input : inputs) natives.push_back(input.native_);
    Answer answer;
    SERIN_TRY(answer.Create());
    SERIN_TRY(Status::Of(serin_pipeline_run(get(), natives.data(), natives.size(), token, answer.handle_.get())));
    return answer;
  }

  // Answers for each item, in order, decoding several at once. The failure for a bad item gives its index.
  Result<std::vector<Answer>> RunBatch(const std::vector<std::vector<Input>>& items,
                                       const SerinCancelToken* token = nullptr) {
    std::vector<Answer> answers(items.size());
    std::vector<SerinAnswer*> handles;
    std::vector<SerinInput> natives;
    std::vector<size_t> counts;
    for (size_t i = 0; i < items.size(); ++i) {
      SERIN_TRY(answers[i].Create());
      handles.push_back(answers[i].handle_.get());
      counts.push_back(items[i].size());
      for (const Input& input : items[i]) natives.push_back(input.native_);
    }
    SERIN_TRY(Status::Of(
        serin_pipeline_run_batch(get(), natives.data(), counts.data(), items.size(), token, handles.data(), nullptr)));
    return answers;
  }

  // Adds a chunk of any size to a stream of sound, and answers for the windows that it fills, which may be none.
  // With the answer of FinishSound, these have the findings of the whole sound. While a stream is open, runs are refused.
  Result<Answer> PushSound(const SerinAudio& chunk, const SerinCancelToken* token = nullptr) {
    Answer answer;
    SERIN_TRY(answer.Create());
    SERIN_TRY(Status::Of(serin_pipeline_push_sound(get(), &chunk, token, answer.handle_.get())));
    return answer;
  }

  // Ends the stream of sound, and answers for its last window and for the outputs that average all the windows.
  Result<Answer> FinishSound(const SerinCancelToken* token = nullptr) {
    Answer answer;
    SERIN_TRY(answer.Create());
    SERIN_TRY(Status::Of(serin_pipeline_finish_sound(get(), token, answer.handle_.get())));
    return answer;
  }

  // Puts the model's variables and recurrent state back as they were at the start, and drops a stream of sound.
  Status ResetState() { return Status::Of(serin_pipeline_reset_state(get())); }

 private:
  Pipeline() = default;
  internal::Handle<SerinPipeline, serin_pipeline_free> handle_;
};

}  // namespace serin

#endif  // SERIN_PIPELINE_HPP

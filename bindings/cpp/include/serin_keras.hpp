// The registry of Keras layers, for C++17. It needs a library that is built with the `keras` feature.
//
// Executor::FromFile loads a Keras file with no help from here, unless the model has custom objects.

#ifndef SERIN_KERAS_HPP
#define SERIN_KERAS_HPP

#include "serin.hpp"

namespace serin::keras {

// The class of the built-in layer with this name or alias.
inline std::optional<std::string> BuiltinLayer(const std::string& name) {
  const char* found = serin_keras_builtin_layer(name.c_str());
  return found ? std::optional<std::string>(found) : std::nullopt;
}

// The names of all the built-in layers, aliases included, in order.
inline std::vector<std::string> BuiltinLayers() {
  std::vector<std::string> names;
  const char* name;
  for (size_t i = 0; i < serin_keras_builtin_layer_count(); ++i) {
    if (serin_keras_builtin_layer_name(i, &name) == SERIN_OK) names.emplace_back(name);
  }
  return names;
}

// For ModelOptions::custom_objects: a model's custom layers, activations and stand-ins for Lambda layers, each as an
// operator of that name. An operator's options are its layer's config, as JSON. Its inputs are the layer's, then its
// weights.
inline std::function<Status(SerinModelOptions*)> CustomObjects(Resolver objects) {
  return [objects = std::move(objects)](SerinModelOptions* options) {
    const auto native = objects.ToNative();
    SERIN_TRY(native.status());
    return Status::Of(serin_model_options_set_custom_objects(options, native->get()));
  };
}

// An input that a layer is built for. A size of -1 is a free dimension.
struct Input {
  SerinDType dtype;
  Shape shape;
};

// A layer or a whole model: a config, and the weights that it has been given. It serves one call at a time.
//
// Weights are in the order of Keras's get_weights(). They are those of the inner layer called `name`, if one is given.
class Layer {
 public:
  // Deserialises a {class_name, config} object in the form of either Keras.
  static Result<Layer> FromJson(const std::string& json, const Resolver& custom_objects = {}) {
    return Create(serin_keras_layer_create_from_json, json, custom_objects);
  }

  // Reads the config and any weights of a .keras, .h5, JSON or TF.js file.
  static Result<Layer> FromFile(const std::string& path, const Resolver& custom_objects = {}) {
    return Create(serin_keras_layer_create_from_file, path, custom_objects);
  }

  std::string class_name() const { return info_.class_name; }
  std::string name() const { return info_.name; }
  // The Keras whose form the config had, and whose arithmetic the layer follows: 2 or 3.
  int version() const { return info_.version; }

  // Copies the weights. Those of a custom layer within a model are set by its name.
  Status SetWeights(const std::vector<TensorView<float>>& weights, const char* name = nullptr) {
    std::vector<SerinTensorView> views;
    for (const auto& weight : weights) {
      const Shape& shape = weight.shape();
      views.push_back({weight.data(), weight.size() * sizeof(float), shape.data(), shape.size(), SERIN_FLOAT32});
    }
    return Status::Of(serin_keras_layer_set_weights(handle_.get(), name, views.data(), views.size()));
  }

  // Sets all the weights from a .weights.h5, .h5 or .keras file.
  Status LoadWeights(const std::string& path) {
    return Status::Of(serin_keras_layer_load_weights(handle_.get(), path.c_str()));
  }

  // Valid until this is called again or the layer is destroyed. All are floats, but for the count of a Normalization.
  Result<std::vector<SerinTensorView>> Weights(const char* name = nullptr) {
    const SerinTensorView* views;
    size_t count;
    SERIN_TRY(Status::Of(serin_keras_layer_weights(handle_.get(), name, &views, &count)));
    return std::vector<SerinTensorView>(views, views + count);
  }

  // Serialises the config so that Keras `form`, 2 or 3, loads it. Fails if that one lacks a class or an option, or would
  // compute something else.
  Result<std::string> ToJson(int form) {
    const char* json;
    SERIN_TRY(Status::Of(serin_keras_layer_to_json(handle_.get(), form, &json)));
    return std::string(json);
  }

  // Makes a model for these inputs or, with none, for those that the config states.
  Result<Executor> Build(const std::vector<Input>& inputs = {}) const {
    std::vector<SerinKerasInput> types;
    for (const Input& input : inputs) types.push_back({input.shape.data(), input.shape.size(), input.dtype});
    Executor::Native model;
    SERIN_TRY(internal::Create(model, serin_keras_layer_build, handle_.get(), types.data(), types.size()));
    return Executor(std::move(model));
  }

 private:
  template <typename Function>
  static Result<Layer> Create(Function create, const std::string& source, const Resolver& custom_objects) {
    const auto objects = custom_objects.ToNative();
    SERIN_TRY(objects.status());
    Layer layer;
    SERIN_TRY(internal::Create(layer.handle_, create, source.c_str(), objects->get()));
    SERIN_TRY(Status::Of(serin_keras_layer_info(layer.handle_.get(), &layer.info_)));
    return layer;
  }

  Layer() = default;

  internal::Handle<SerinKerasLayer, serin_keras_layer_free> handle_;
  SerinKerasLayerInfo info_ = {};
};

}  // namespace serin::keras

#endif  // SERIN_KERAS_HPP

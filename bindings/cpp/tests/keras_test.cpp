#include <serin_keras.hpp>

#include "testing.hpp"

namespace {

class Twice : public serin::Operator {
  serin::Status Evaluate(serin::Evaluation& evaluation) override {
    const auto input = evaluation.Input<float>(0).value();
    std::vector<float> doubled(input.begin(), input.end());
    for (float& value : doubled) value *= 2;
    return evaluation.SetOutput(0, serin::TensorView<float>(doubled, input.shape()));
  }
};

float Predict(const serin::Executor& model) {
  auto interpreter = model.CreateInterpreter().value();
  interpreter.SetInput(0, std::vector<float>{1, 10}).Check();
  interpreter.Invoke().Check();
  return interpreter.OutputView<float>(0).value()[0];
}

}  // namespace

TEST(LooksUpKerasLayers) {
  EXPECT(serin::keras::BuiltinLayer("MaxPool2D") == "MaxPooling2D");
  EXPECT(!serin::keras::BuiltinLayer("Unheard"));
  EXPECT(serin::keras::BuiltinLayers().size() > 150);
}

TEST(BuildsAndSerialisesAKerasLayer) {
  auto first = serin::keras::Layer::FromJson(R"({"class_name": "Dense", "config": {"units": 1, "use_bias": false}})");
  auto layer = serin::keras::Layer::FromJson(first->ToJson(3).value()).value();
  EXPECT(layer.class_name() == "Dense" && layer.version() == 3);
  const std::vector<float> kernel = {3, 4};
  layer.SetWeights({{kernel, {2, 1}}}).Check();
  EXPECT(layer.Weights().value().at(0).rank == 2);
  EXPECT(Predict(layer.Build({{SERIN_FLOAT32, {-1, 2}}}).value()) == 43);
  EXPECT_FAILS(layer.Build({{SERIN_FLOAT32, {-1, 3}}}).status(), SERIN_SHAPE_MISMATCH, "kernel");
}

TEST(LoadsAKerasModelWithCustomObjects) {
  const std::string json = R"({"class_name": "Twice", "config": {"batch_input_shape": [null, 2]}})";
  EXPECT_FAILS(serin::Executor::FromBytes(json.data(), json.size()).status(), SERIN_UNSUPPORTED, "Twice");
  serin::ModelOptions options;
  options.custom_objects =
      serin::keras::CustomObjects(serin::Resolver().Add("Twice", [](std::string_view) { return std::make_unique<Twice>(); }));
  EXPECT(Predict(serin::Executor::FromBytes(json.data(), json.size(), options).value()) == 2);
}

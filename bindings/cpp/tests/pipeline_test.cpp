#include <cmath>
#include <serin_pipeline.hpp>

#include "testing.hpp"

using serin::Executor;
using serin::Pipeline;
using serin::PipelineOptions;
using serin::Status;
using serin::TensorView;

static serin::Result<Pipeline> OpenBundle(const char* signature, PipelineOptions options = {}) {
  options.signature = signature;
  return Pipeline::Create(Executor::FromFile("bundle.tflite").value(), options);
}

// Every API holds the bundle to these figures.
static bool IsTheSeven(const serin::Answer& answer) {
  const auto findings = answer.Findings();
  return findings.size() == 3 && findings[0].label == "seven" && findings[0].index == 7 &&
         findings[1].label == "three" && std::abs(findings[0].score - 0.993989f) < 1e-5f && !findings[0].bounds;
}

TEST(ABundleReadsAPhoto) {
  auto pipeline = OpenBundle("default").value();
  EXPECT(IsTheSeven(pipeline.Run(ReadFile("seven.png")).value()));
  EXPECT(pipeline.Signatures().size() == 8 && pipeline.Description().find("letterbox") != std::string::npos);
  EXPECT_FAILS(pipeline.Run("no picture").status(), SERIN_INVALID_VALUE, "input 'image'");
  EXPECT_FAILS(OpenBundle("other").status(), SERIN_NOT_FOUND, "'other'");
}

TEST(AChainGivesPointsTurnedBoxesAndMasks) {
  auto find = [](const char* signature) {
    PipelineOptions options;
    options.signature = signature;
    auto pipeline = Pipeline::Create(Executor::FromFile("chain.tflite").value(), options).value();
    return pipeline.Run(ReadFile("seven.png"))->Findings();
  };
  const auto findings = find("default");
  const serin::Finding& stick = findings.at(0);
  EXPECT(stick.keypoint_depths.at(1) == -8 && stick.keypoint_scores.at(0) == 0.75f);
  EXPECT(stick.keypoint_names.at(1) == "head" && stick.world_keypoints.at(1)[2] == 3 && stick.skeleton.at(0)[1] == 1);
  EXPECT(!stick.parent && !stick.mask && !stick.turned_box && findings.at(1).parent == 0u);
  const serin::Finding box = find("boxes").at(0);
  EXPECT(box.turned_box->size[1] == 16 && box.turned_box->angle == 0.5f);
  EXPECT(box.mask->width == 4 && box.mask->values == std::vector<uint8_t>(8, 1) && box.mask->region[1] == 24);
}

TEST(ATransparentFrameLiesOnWhite) {
  std::vector<uint8_t> pixels;
  for (float ink : Seven()) pixels.insert(pixels.end(), {0, 0, 0, static_cast<uint8_t>(ink > 0 ? 255 : 0)});
  SerinFrame frame = {};
  frame.format = SERIN_PIXELS_BGRA_PREMULTIPLIED;
  frame.width = frame.height = 8;
  frame.planes[0] = {pixels.data(), pixels.size(), 0, 0};
  auto pipeline = OpenBundle("default").value();
  EXPECT(pipeline.Run(frame)->Findings()[0].label == "seven");
}

TEST(SoundIsPushedInChunks) {
  const std::vector<float> seven = Seven();
  auto pipeline = OpenBundle("sound").value();
  EXPECT(pipeline.PushSound({SERIN_FLOAT32, seven.data(), 50, 8000, 1})->Findings().empty());
  EXPECT(pipeline.PushSound({SERIN_FLOAT32, seven.data() + 50, 14, 8000, 1})->Findings()[0].label == "seven");
  EXPECT_FAILS(pipeline.PushSound({SERIN_FLOAT32, seven.data(), 1, 5, 1}).status(), SERIN_INVALID_VALUE, "5 Hz");
  EXPECT(pipeline.PushSound({SERIN_FLOAT32, seven.data(), 16, 8000, 1})->Findings().empty());
  EXPECT(pipeline.FinishSound()->Findings()[0].seconds == std::array<float, 2>{0.002f, 0.01f});
}

TEST(APipelineTakesFramesSoundTextAndTensors) {
  const std::vector<float> seven = Seven();
  std::vector<uint8_t> paper, upside_down;
  for (float ink : seven) paper.push_back(ink > 0 ? 0 : 255);
  upside_down.assign(paper.rbegin(), paper.rend());
  SerinFrame frame = {};
  frame.format = SERIN_PIXELS_GRAY;
  frame.width = frame.height = 8;
  frame.planes[0] = {upside_down.data(), upside_down.size(), 0, 0};
  frame.rotation = 180;
  auto pipeline = OpenBundle("default").value();
  serin::Answer answer;
  pipeline.RunInto(frame, answer).Check();
  EXPECT(answer.Findings()[0].label == "seven");
  const TensorView<uint8_t> pixels(paper, {8, 8});
  EXPECT(pipeline.RunNamed({serin::Input(pixels).Named("image")})->Findings()[0].index == 7);
  frame.format = 99;
  EXPECT_FAILS(pipeline.RunInto(frame, answer), SERIN_INVALID_ARGUMENT, "pixel format");
  EXPECT(answer.Findings().empty());

  const auto heard = OpenBundle("sound")->Run(SerinAudio{SERIN_FLOAT32, seven.data(), 64, 8000, 1})->Findings()[0];
  EXPECT(heard.label == "seven" && heard.seconds == std::array<float, 2>{0, 0.008f});
  const auto words = OpenBundle("words")->Run("two seven").value();
  EXPECT(words.TensorNames() == std::vector<std::string>{"text"} && words.Tensor<int32_t>("text").value()[1] == 7);
  EXPECT_FAILS(words.Tensor<float>("text").status(), SERIN_TYPE_MISMATCH, "int32");
  EXPECT(OpenBundle("others")->Run(ReadFile("seven.png"))->Findings()[0].bounds == std::array<float, 4>{0, 0, 64, 64});
}

TEST(ABatchRunsTheAppsStagesAndNamesABadItem) {
  const auto own = [](serin::Stage& stage) -> Status {
    EXPECT(stage.Parameters() == R"({"note":"kept"})" && stage.Feature().empty() == (stage.Arguments() == "{}"));
    if (!stage.Feature().empty()) {
      const auto file = stage.Tensor<std::string_view>().value();
      if (file[0] == "refuse") return {SERIN_CALLBACK, "refused"};
      const std::string name = stage.TensorNames()[0];
      SERIN_TRY(stage.Clear());
      SERIN_TRY(stage.SetTensor(file, name.c_str()));
    }
    return stage.RunDefault();
  };
  EXPECT_FAILS(OpenBundle("own").status(), SERIN_NOT_FOUND, "'own' is not registered");
  PipelineOptions options;
  options.interpreter.threads = 2;
  options.stages = {{"own", own}};
  auto pipeline = OpenBundle("own", options).value();
  const std::string photo = ReadFile("seven.png");
  const auto answers = pipeline.RunBatch({{photo}, {photo}, {photo}}).value();
  EXPECT(answers.size() == 3 && IsTheSeven(answers[2]));
  EXPECT_FAILS(pipeline.RunBatch({{photo}, {"refuse"}}).status(), SERIN_CALLBACK,
               "item 1: input 'image': stage 'own': refused");
}

TEST(ExportWritesABundle) {
  PipelineOptions options;
  options.json = R"({"signatures": {"default": {"outputs": {"top_k": 1}}}})";
  Pipeline::Export(Executor::FromFile("bundle.tflite").value(), options, "exported-by-cpp").Check();
  const auto bundle = Executor::FromFile("exported-by-cpp").value();
  EXPECT(Pipeline::Create(bundle)->Run(ReadFile("seven.png"))->Findings().size() == 1);
  std::remove("exported-by-cpp");
}

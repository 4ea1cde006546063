#include "testing.hpp"

static serin::ModelOptions FromStore() {
  serin::ModelOptions options;
  options.handlers["store"].matches = [](std::string_view url) { return url.substr(0, 10) == "store://a/"; };
  options.handlers["store"].fetch = [](SerinRequest* request) {
    const std::string bytes = ReadFile(serin_request_url(request) + 10);
    if (bytes.empty()) return serin::Status(SERIN_IO, "the store lacks it");
    return serin::Status::Of(serin_request_write(request, bytes.data(), bytes.size()));
  };
  return options;
}

TEST(LoadsAndInvokesInTheBackground) {
  double fraction = 0;
  serin::ModelOptions options = FromStore();
  options.progress = [&](double now, uint64_t) { fraction = now; };
  const serin::Executor executor = serin::Executor::LoadAsync("store://a/model.json", options).get().value();
  EXPECT(fraction == 1 && executor.Version() == "175.12");
  serin::Interpreter interpreter = executor.CreateInterpreter().value();
  interpreter.SetInput("x", std::vector<float>{1, 2}).Check();
  interpreter.InvokeAsync().get().Check();
  EXPECT(interpreter.Output<float>("y").value() == std::vector<float>{7, 6});
}

TEST(AnOnnxModelBringsItsExternalData) {
  const serin::Executor local = serin::Executor::FromFile("model.onnx").value();
  const serin::Executor remote = serin::Executor::FromUrl("store://a/model.onnx", FromStore()).value();
  for (const serin::Executor* executor : {&local, &remote}) {
    serin::Interpreter interpreter = executor->CreateInterpreter().value();
    interpreter.SetInput("x", std::vector<float>{1, 2}).Check();
    interpreter.Invoke().Check();
    EXPECT(interpreter.Output<float>("y").value() == std::vector<float>{7, 6});
  }
}

TEST(AFailedLoadNamesItsFile) {
  EXPECT_FAILS(serin::Executor::FromUrl("store://a/none.json", FromStore()).status(), SERIN_IO, "none.json: the store");
  EXPECT_FAILS(serin::Executor::LoadAsync("other://a/model.json").get().status(), SERIN_UNSUPPORTED, "other:");
}

TEST(CancelsAnInvokeInTheBackground) {
  serin::Interpreter endless = Open("endless");
  endless.SetInput(0, 1).Check();
  auto outcome = endless.InvokeAsync();
  endless.Cancel();
  EXPECT_FAILS(outcome.get(), SERIN_CANCELLED, "cancelled");
}

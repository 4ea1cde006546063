#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "testing.hpp"

using serin::Executor;
using serin::Shape;
using serin::Status;
using serin::TensorView;
using Floats = std::vector<float>;

TEST(LoadsFromEverySource) {
  const std::string bytes = ReadFile("digits.tflite");
  EXPECT(ReadsSeven(Open("digits")));
  EXPECT(ReadsSeven(Executor::FromBytes(bytes.data(), bytes.size())->CreateInterpreter().value()));
  EXPECT(ReadsSeven(Executor::FromBuffer(bytes.data(), bytes.size())->CreateInterpreter().value()));

  const std::string outer = "odd" + bytes + "tail";
  const std::string_view embedded = std::string_view(outer).substr(3, bytes.size());
  EXPECT(ReadsSeven(Executor::FromEmbedded(&embedded)->CreateInterpreter().value()));

  const int fd = open("digits.tflite", O_RDONLY);
  const auto mapped = Executor::FromDescriptor(fd, 0, bytes.size());
  close(fd);
  EXPECT(ReadsSeven(mapped->CreateInterpreter().value()));
}

TEST(PredictWantsExactlyTheInputs) {
  const auto model = Executor::FromFile("arithmetic.tflite").value();
  auto it = model.CreateInterpreter().value();
  const auto constant = model.Constant<float>("bias").value();
  const Floats values(constant.begin(), constant.end());
  const TensorView<float> bias(values, {1, 2});
  EXPECT(it.Predict(bias).ok() && it.Output<float>(0).value() == Floats{20, 40});
  EXPECT_FAILS(it.Predict(), SERIN_INVALID_ARGUMENT, "'x'");
  EXPECT_FAILS(it.Predict({"y"}, bias), SERIN_NOT_FOUND, "'x'");
  EXPECT_FAILS(model.Constant<float>("sum").status(), SERIN_NOT_FOUND, "not a constant");
  EXPECT(model.Version().empty() && Executor::FromFile("model.json")->Version() == "175.12");

  auto strings = Open("strings");
  const std::vector<std::string> words = {"a", "b"};
  const std::vector<int32_t> second = {1};
  strings.Predict({"indices", "words"}, TensorView<int32_t>(second, {1}), TensorView<std::string>(words, {2})).Check();
  EXPECT(strings.Output<std::string>(0).value()[0] == "b");
}

TEST(NamesWhatIsWrongWithAModel) {
  EXPECT_FAILS(Executor::FromFile("absent").status(), SERIN_IO, "absent");
  EXPECT_FAILS(Executor::FromBytes(ReadFile("digits.tflite").data(), 100).status(), SERIN_INVALID_MODEL, "");
  EXPECT_FAILS(Executor::FromEmbedded<std::string>(nullptr).status(), SERIN_NULL_POINTER, "absent");
  EXPECT_FAILS(Executor::FromFile("missing.tflite")->CreateInterpreter().status(), SERIN_UNSUPPORTED, "FlexUnheard");
  serin::ModelOptions options;
  options.limits[SERIN_LIMIT_NODES] = 2;
  EXPECT_FAILS(Executor::FromFile("digits.tflite", options).status(), SERIN_LIMIT_EXCEEDED, "nodes");
}

TEST(KeepsABuffersOwnerUntilItsLastUserGoes) {
  auto bytes = std::make_shared<std::string>(ReadFile("digits.tflite"));
  const std::weak_ptr<std::string> watch = bytes;
  EXPECT(!Executor::FromBuffer(bytes->data(), 100, bytes).ok());
  auto interpreter = Executor::FromEmbedded(bytes.get(), bytes)->CreateInterpreter().value();
  bytes.reset();
  EXPECT(ReadsSeven(std::move(interpreter)));
  EXPECT(watch.expired());
  EXPECT_FAILS(interpreter.Invoke(), SERIN_NULL_POINTER, "");
}

TEST(DescribesTheModel) {
  const auto executor = Executor::FromFile("arithmetic.tflite").value();
  EXPECT(executor.Signatures() == std::vector<std::string>{"serving_default"});
  EXPECT(executor.Metadata("note").value() == "hello");
  const auto interpreter = executor.CreateInterpreter().value();
  EXPECT(interpreter.InputCount() == 1 && interpreter.OutputCount() == 1);
  const auto x = interpreter.InputInfo("a").value();
  EXPECT(x.name == "x" && x.dtype == SERIN_FLOAT32 && x.shape == Shape{-1, 2} && x.scales.empty());
}

TEST(TakesViewsAndFillsInputsInPlace) {
  auto interpreter = Open("arithmetic");
  const Floats values = {1, 2, 3, 4};
  interpreter.SetInput(0, TensorView<float>(values, {2, 2})).Check();
  interpreter.Invoke().Check();
  const auto view = interpreter.OutputView<float>(0).value();
  EXPECT(view.shape() == Shape{2, 2} && Floats(view.begin(), view.end()) == Floats{20, 40, 40, 60});

  interpreter.SetInput(0, view).Check();
  interpreter.MutableInput<float>("x").value()[0] = 0;
  interpreter.Invoke().Check();
  EXPECT(interpreter.Output<float>("product").value() == Floats{10, 420, 410, 620});

  interpreter.ResizeInput(0, {0, 2}).Check();
  interpreter.Invoke().Check();
  EXPECT(interpreter.Output<float>(0)->empty());
}

TEST(ConvertsScalarsThatFit) {
  auto interpreter = Open("scalars");
  for (size_t i = 0; i < interpreter.InputCount(); ++i) interpreter.SetInput(i, true).Check();
  interpreter.SetInput("float32", 2.5).Check();
  interpreter.SetInput("int64", INT64_MAX).Check();
  interpreter.SetInput("bool", std::vector<bool>{true}).Check();
  EXPECT_FAILS(interpreter.SetInput("uint8", 256), SERIN_INVALID_VALUE, "256");
  EXPECT(!interpreter.SetInput("int64", UINT64_MAX).ok());
  interpreter.Invoke().Check();
  EXPECT(interpreter.Output<float>("float32").value() == Floats{2.5});
  EXPECT(interpreter.Output<long long>("int64").value()[0] == INT64_MAX);
  EXPECT(interpreter.Output<bool>("bool").value() == std::vector<bool>{true});
  EXPECT(interpreter.Output<int16_t>("int16").value()[0] == 1 && interpreter.Output<uint8_t>("uint8").value()[0] == 1);
}

TEST(GivesStringsAsViewsOrCopies) {
  auto interpreter = Open("strings");
  const std::vector<std::string> words = {"", std::string("a\0b", 3), "🐦"};
  interpreter.SetInput("words", words).Check();
  interpreter.SetInput("indices", std::vector<int32_t>{2, 0, 1}).Check();
  interpreter.Invoke().Check();
  const auto copies = interpreter.Output<std::string>(0).value();
  EXPECT(interpreter.OutputView<std::string_view>(0).value()[0] == "🐦");

  interpreter.SetInput("words", "only").Check();
  interpreter.SetInput("indices", std::vector<int32_t>{0}).Check();
  interpreter.Invoke().Check();
  EXPECT(interpreter.Output<std::string_view>(0).value() == std::vector<std::string_view>{"only"});
  EXPECT(copies == std::vector<std::string>{words[2], words[0], words[1]});
}

TEST(ConvertsFloatsOnlyOnRequest) {
  auto interpreter = Open("quantized");
  const Floats values = {0, 1, -1, 1000};
  EXPECT_FAILS(interpreter.SetInput(0, values), SERIN_TYPE_MISMATCH, "levels");
  interpreter.QuantizeInput(0, values).Check();
  interpreter.Invoke().Check();
  EXPECT(interpreter.Output<int8_t>(0).value() == std::vector<int8_t>{1, 3, -1, 127});
  EXPECT(interpreter.DequantizeOutput(0).value() == Floats{0, 1, -1, 63});
  EXPECT(interpreter.OutputInfo(0)->scales == Floats{0.5});
}

TEST(NamesAMismatchAndStaysUsable) {
  auto interpreter = Open("digits");
  EXPECT_FAILS(interpreter.Output<float>(0).status(), SERIN_NOT_READY, "");
  EXPECT_FAILS(interpreter.SetInput(0, Floats(3)), SERIN_SIZE_MISMATCH, "image");
  EXPECT_FAILS(interpreter.SetInput(0, "seven"), SERIN_TYPE_MISMATCH, "string");
  EXPECT_FAILS(interpreter.SetInput(-1, Seven()), SERIN_INDEX_OUT_OF_RANGE, "");
  EXPECT_FAILS(interpreter.SetInput("picture", Seven()), SERIN_NOT_FOUND, "picture");
  interpreter.Invoke().Check();
  EXPECT_FAILS(interpreter.OutputView<int32_t>(0).status(), SERIN_TYPE_MISMATCH, "float32, not int32");
  EXPECT_FAILS(interpreter.Output<std::string>(0).status(), SERIN_TYPE_MISMATCH, "not string");
  EXPECT(ReadsSeven(std::move(interpreter)));
}

TEST(SignaturesShareState) {
  serin::InterpreterOptions options;
  options.signature = "add";
  auto counter = Open("counter", options);
  counter.SetInput("amount", 2).Check();
  counter.Invoke().Check();
  counter.SelectSignature("read").Check();
  counter.Invoke().Check();
  EXPECT(counter.Output<float>("total").value() == Floats{2});
  counter.ResetState().Check();
  counter.Invoke().Check();
  EXPECT(counter.Output<float>("total").value() == Floats{0});
}

TEST(CarriesAnOutputIntoInputs) {
  auto sums = Open("running_sum", {});
  sums.Carry("total", "sum").Check();
  sums.CarryTo("total", "double", "sum").Check();
  sums.SetInput("amount", Floats{1, 2}).Check();
  sums.Invoke().Check();
  sums.Invoke().Check();
  sums.SelectSignature("double").Check();
  sums.Invoke().Check();
  EXPECT(sums.Output<float>("doubled").value() == Floats{4, 8});
}

TEST(FeedsAndFetchesAnyTensor) {
  serin::InterpreterOptions options;
  options.fetches = {"sum"};
  auto start = Open("arithmetic", options);
  start.Invoke().Check();
  options = {};
  options.feeds = {"sum"};
  auto rest = Open("arithmetic", options);
  rest.SetInput("sum", start.OutputView<float>("sum").value()).Check();
  rest.Invoke().Check();
  EXPECT(rest.Output<float>(0).value() == Floats{10, 20});
}

TEST(ThreadsShareAnExecutor) {
  const auto executor = Executor::FromFile("digits.tflite").value();
  serin::InterpreterOptions options;
  options.threads = 2;
  std::vector<std::thread> threads;
  for (int i = 0; i < 3; ++i) threads.emplace_back([&] { EXPECT(ReadsSeven(executor.CreateInterpreter(options).value())); });
  for (auto& thread : threads) thread.join();
}

TEST(CancelStopsAnEndlessLoop) {
  auto interpreter = Open("endless");
  interpreter.SetInput(0, true).Check();
  std::atomic<bool> is_done = false;
  std::thread runner([&] {
    EXPECT_FAILS(interpreter.Invoke(), SERIN_CANCELLED, "cancelled");
    is_done = true;
  });
  while (!is_done) {
    interpreter.Cancel();
    usleep(1000);
  }
  runner.join();
  interpreter.SetInput(0, false).Check();
  interpreter.Invoke().Check();
}

class Doubler : public serin::Operator {
 public:
  explicit Doubler(std::function<Status()> first) : first_(std::move(first)) {}

  Status Evaluate(serin::Evaluation& evaluation) override {
    SERIN_TRY(first_());
    const auto input = evaluation.Input<float>(0).value();
    Floats doubled(input.begin(), input.end());
    for (float& value : doubled) value *= 2;
    return evaluation.SetOutput(0, TensorView<float>(doubled, input.shape()));
  }

 private:
  std::function<Status()> first_;
};

static serin::Interpreter WithDoubler(const std::function<Status()>& first) {
  serin::InterpreterOptions options;
  options.resolver = serin::Resolver([&](serin::Resolver& resolver) {
    resolver.Add("Scale", [first](std::string_view) { return std::make_unique<Doubler>(first); });
  });
  return Open("custom", options);
}

TEST(RunsTheAppsOperator) {
  auto interpreter = WithDoubler([] { return Status(); });
  interpreter.SetInput(0, Floats{1, 2, 3}).Check();
  interpreter.Invoke().Check();
  EXPECT(interpreter.Output<float>(0).value() == Floats{2, 4, 6});
}

TEST(ReportsTheFailureOfTheAppsOperator) {
  EXPECT_FAILS(WithDoubler([] { return Status(SERIN_CALLBACK, "no luck"); }).Invoke(), SERIN_CALLBACK, "no luck");
#if defined(__cpp_exceptions)
  const auto throwing = [] { return Executor::FromFile("absent").value(), Status(); };
  EXPECT_FAILS(WithDoubler(throwing).Invoke(), SERIN_CALLBACK, "absent");
#endif
}

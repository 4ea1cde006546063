// The least that a test needs. Tests run in the folder of the models of tests/support/models.rs.

#pragma once

#include <fstream>
#include <iterator>
#include <serin.hpp>

struct Test {
  const char* name;
  void (*run)();
};

inline std::vector<Test> tests;

#define TEST(name)                                                         \
  static void name();                                                      \
  static const bool name##_is_listed = (tests.push_back({#name, name}), true); \
  static void name()

#define EXPECT(...) Expect(__VA_ARGS__, __FILE__, __LINE__, #__VA_ARGS__)

// Expects a Status to be a failure of this kind, whose message has this text.
#define EXPECT_FAILS(expression, kind, text)                                                                       \
  do {                                                                                                             \
    const serin::Status failure = (expression);                                                                    \
    Expect(failure.code() == (kind) && failure.message().find(text) != std::string::npos, __FILE__, __LINE__,      \
           failure.message().c_str());                                                                             \
  } while (false)

inline void Expect(bool holds, const char* file, int line, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  std::abort();
}

inline std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline serin::Interpreter Open(const std::string& name, const serin::InterpreterOptions& options = {}) {
  return serin::Executor::FromFile(name + ".tflite")->CreateInterpreter(options).value();
}

// A handwritten seven, for the digits model.
inline std::vector<float> Seven() {
  const std::string picture = "..#####...#####......##.....##......##.....##......##......#....";
  std::vector<float> pixels;
  for (char pixel : picture) pixels.push_back(pixel == '#');
  return pixels;
}

inline bool ReadsSeven(serin::Interpreter digits) {
  digits.SetInput("image", Seven()).Check();
  digits.Invoke().Check();
  return digits.OutputView<float>("probabilities").value()[7] > 0.9f;
}

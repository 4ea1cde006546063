// Runs the code of docs/cpp.md.

#include <cassert>

#include "guide_code.hpp"
#include "sideways_seven.h"

int main() {
  const auto digits = serin::Executor::FromFile("digits.tflite").value();
  std::vector<float> pixels;
  for (const char pixel : std::string_view(SEVEN)) pixels.push_back(pixel == '#');
  assert(ReadDigit(digits, pixels).value() == 7);

  uint8_t nv21[FRAME_SIZE];
  draw_sideways_seven(nv21);
  auto pipeline = CreateClassifier(digits).value();
  const auto best = ClassifyLowerHalf(pipeline, nv21, FRAME_WIDTH, FRAME_HEIGHT, FRAME_STRIDE).value();
  assert(best.index == 7 && best.score > 0.9f);

  assert((RunScale() == std::vector<float>{3, 6}));
}

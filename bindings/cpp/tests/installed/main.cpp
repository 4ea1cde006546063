#include <algorithm>
#include <serin.hpp>

int main(int, char** arguments) {
  const std::string seven = "..#####...#####......##.....##......##.....##......##......#....";
  auto digits = serin::Executor::FromFile(arguments[1])->CreateInterpreter().value();
  const auto pixels = digits.MutableInput<float>("image").value();
  std::transform(seven.begin(), seven.end(), pixels.begin(), [](char pixel) { return pixel == '#'; });
  digits.Invoke().Check();
  const auto scores = digits.OutputView<float>(0).value();
  std::printf("This is a %td.\n", std::max_element(scores.begin(), scores.end()) - scores.begin());
}

// Runs the code of docs/c.md on the digits model, whose path is the argument.

#include <assert.h>

#include "guide_code.h"
#include "sideways_seven.h"

static int frames_left = 2;
static int sevens_shown;

static int capture_seven(void *pixels, size_t size) {
  for (size_t i = 0; i < size / sizeof(float); i++) ((float *)pixels)[i] = SEVEN[i] == '#';
  return frames_left--;
}

static void count_seven(const void *probabilities) { sevens_shown += ((const float *)probabilities)[7] > 0.9f; }

static void test_stream(const SerinModel *model) {
  SerinInterpreter *interpreter;
  assert(serin_interpreter_create(model, NULL, &interpreter) == SERIN_OK);
  assert(stream(interpreter, capture_seven, count_seven) == SERIN_OK);
  assert(sevens_shown == 2);
  serin_interpreter_free(interpreter);
}

static void test_frame(const SerinModel *model) {
  SerinPipeline *pipeline;
  SerinAnswer *answer;
  SerinFinding best;
  uint8_t nv21[FRAME_SIZE];
  draw_sideways_seven(nv21);
  assert(create_classifier(model, &pipeline) == SERIN_OK);
  assert(serin_answer_create(&answer) == SERIN_OK);
  assert(classify_lower_half(pipeline, nv21, FRAME_WIDTH, FRAME_HEIGHT, FRAME_STRIDE, answer, &best) == SERIN_OK);
  assert(best.index == 7 && best.score > 0.9f);
  assert(serin_answer_finding_count(answer) == 1);
  serin_answer_free(answer);
  serin_pipeline_free(pipeline);
}

int main(int count, char **arguments) {
  SerinModel *model;
  assert(count == 2);
  assert(serin_model_create_from_file(arguments[1], NULL, &model) == SERIN_OK);
  test_stream(model);
  test_frame(model);
  serin_model_free(model);
  return 0;
}

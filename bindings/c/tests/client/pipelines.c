// Pipelines, on the sample bundle.

#include "check.h"

static SerinPipeline *open_bundle(SerinPipelineOptions *options) {
  SerinModel *model = load("bundle");
  SerinPipeline *pipeline;
  OK(serin_pipeline_create(model, options, &pipeline));
  serin_model_free(model);
  serin_pipeline_options_free(options);
  return pipeline;
}

static SerinInput read_photo(void) {
  static char path[4096], photo[4096];
  strcpy(path, model_path("seven"));
  strcpy(strrchr(path, '.'), ".png");
  FILE *file = fopen(path, "rb");
  CHECK(file);
  SerinInput input = {NULL, SERIN_INPUT_BYTES, photo, fread(photo, 1, sizeof photo, file)};
  fclose(file);
  return input;
}

static bool is(SerinString string, const char *text) {
  return string.size == strlen(text) && !memcmp(string.data, text, string.size);
}

// Every API holds the bundle to these figures.
static bool is_the_seven(const SerinAnswer *answer) {
  SerinFinding best, second;
  OK(serin_answer_finding(answer, 0, &best));
  OK(serin_answer_finding(answer, 1, &second));
  float error = best.score - 0.993989f;
  return serin_answer_finding_count(answer) == 3 && is(best.label, "seven") && best.index == 7 &&
         is(second.label, "three") && error < 1e-5f && error > -1e-5f && !best.has_bounds;
}

static void test_runs(SerinAnswer *const *answers) {
  SerinPipeline *pipeline = open_bundle(NULL);
  SerinInput inputs[] = {read_photo(), {NULL, SERIN_INPUT_BYTES, "no picture", 10}, {NULL, 99, NULL, 0}, read_photo()};
  SerinStatus statuses[4];
  SerinCancelToken *token;
  SerinTensorView view;
  OK(serin_pipeline_run(pipeline, inputs, 1, NULL, answers[1]));
  CHECK(is_the_seven(answers[1]));
  FAILS(serin_answer_tensor(answers[1], "mask", &view), SERIN_NOT_FOUND, "'mask'");
  FAILS(serin_pipeline_run_batch(pipeline, inputs, NULL, 4, NULL, answers, statuses), SERIN_INVALID_VALUE, "item 1");
  CHECK(statuses[0] == SERIN_OK && statuses[2] == SERIN_INVALID_ARGUMENT && statuses[3] == SERIN_OK);
  CHECK(is_the_seven(answers[0]) && serin_answer_finding_count(answers[1]) == 0);

  OK(serin_cancel_token_create(&token));
  OK(serin_cancel_token_cancel(token));
  FAILS(serin_pipeline_run(pipeline, inputs, 1, token, answers[0]), SERIN_CANCELLED, "cancel");
  serin_cancel_token_free(token);
  OK(serin_pipeline_run(pipeline, inputs, 1, NULL, answers[0]));

  // A clear pixel of each format that has alpha is as white as the background.
  const uint8_t clear[4] = {0}, white[1] = {255};
  SerinFrame pixel = {.format = SERIN_PIXELS_GRAY, .width = 1, .height = 1, .planes = {{.data = white, .size = 1}}};
  SerinInput of_pixel = {NULL, SERIN_INPUT_FRAME, &pixel, 0};
  SerinFinding on_paper, on_background;
  OK(serin_pipeline_run(pipeline, &of_pixel, 1, NULL, answers[0]));
  OK(serin_answer_finding(answers[0], 0, &on_paper));
  pixel.planes[0] = (SerinPlane){.data = clear, .size = sizeof clear};
  for (pixel.format = SERIN_PIXELS_RGBA_UNPREMULTIPLIED; pixel.format <= SERIN_PIXELS_BGRA_PREMULTIPLIED; pixel.format++) {
    OK(serin_pipeline_run(pipeline, &of_pixel, 1, NULL, answers[0]));
    OK(serin_answer_finding(answers[0], 0, &on_background));
    float difference = on_background.score - on_paper.score;
    CHECK(on_background.index == on_paper.index && difference < 1e-4f && difference > -1e-4f);
  }

  SerinFrame frame = {.format = SERIN_PIXELS_RGBA, .width = 1, .height = 1, .planes = {{.data = NULL, .size = 4}}};
  SerinInput empty[] = {{NULL, SERIN_INPUT_FRAME, &frame, 0}, {NULL, SERIN_INPUT_AUDIO, NULL, 0}};
  FAILS(serin_pipeline_run(pipeline, &empty[0], 1, NULL, answers[0]), SERIN_NULL_POINTER, "data");
  FAILS(serin_pipeline_run(pipeline, &empty[1], 1, NULL, answers[0]), SERIN_NULL_POINTER, "value");
  FAILS(serin_pipeline_run(pipeline, inputs, 1, NULL, NULL), SERIN_NULL_POINTER, "answer");
  FAILS(serin_pipeline_run(NULL, inputs, 1, NULL, answers[0]), SERIN_NULL_POINTER, "pipeline");
  FAILS(serin_pipeline_run_batch(pipeline, NULL, NULL, 4, NULL, answers, NULL), SERIN_NULL_POINTER, "inputs");
  FAILS(serin_stage_run_default(NULL), SERIN_NULL_POINTER, "stage");
  serin_pipeline_free(pipeline);
  CHECK(is_the_seven(answers[3]));
}

static SerinStatus reenter(void *pipeline, SerinStage *stage) {
  SerinTensorView view;
  CHECK(serin_pipeline_reset_state(*(SerinPipeline **)pipeline) == SERIN_BUSY);
  OK(serin_stage_tensor(stage, NULL, &view));
  OK(serin_stage_set_tensor(stage, NULL, &view));
  return serin_stage_run_default(stage);
}

static void forget(void *pipeline) { *(SerinPipeline **)pipeline = NULL; }

static void test_stages(SerinAnswer *answer) {
  SerinPipelineOptions *options;
  SerinPipeline *pipeline;
  SerinInput photo = read_photo();
  OK(serin_pipeline_options_create(&options));
  OK(serin_pipeline_options_set_signature(options, "own"));
  OK(serin_pipeline_options_add_stage(options, "own", reenter, &pipeline, forget));
  pipeline = open_bundle(options);
  OK(serin_pipeline_run(pipeline, &photo, 1, NULL, answer));
  CHECK(is_the_seven(answer));
  serin_pipeline_free(pipeline);
  CHECK(!pipeline);
}

static void test_feedback(SerinAnswer *answer) {
  SerinModel *model = load("arithmetic");
  SerinPipeline *pipeline;
  SerinTensorView view = {(float[]){0, 0}, 2 * sizeof(float), (int64_t[]){1, 2}, 2, SERIN_FLOAT32};
  OK(serin_pipeline_create(model, NULL, &pipeline));
  for (int round = 0; round < 3; round++) {
    const void *fed = view.data;
    OK(serin_pipeline_run(pipeline, &(SerinInput){NULL, SERIN_INPUT_TENSOR, &view, 0}, 1, NULL, answer));
    OK(serin_answer_tensor(answer, "result", &view));
    CHECK(view.data != fed);
  }
  CHECK(((const float *)view.data)[0] == 1110 && ((const float *)view.data)[1] == 2220);
  serin_pipeline_free(pipeline);
  serin_model_free(model);
}

// The model's window has 64 frames.
static void test_sound_in_chunks(SerinAnswer *answer) {
  SerinPipelineOptions *options;
  OK(serin_pipeline_options_create(&options));
  OK(serin_pipeline_options_set_signature(options, "sound"));
  SerinPipeline *pipeline = open_bundle(options);
  const int16_t samples[40] = {0};
  const SerinAudio chunk = {SERIN_INT16, samples, 40, 8000, 1};
  const SerinInput whole = {NULL, SERIN_INPUT_AUDIO, &chunk, 0};
  SerinFinding finding;
  OK(serin_pipeline_push_sound(pipeline, &chunk, NULL, answer));
  CHECK(serin_answer_finding_count(answer) == 0);
  FAILS(serin_pipeline_push_sound(pipeline, NULL, NULL, answer), SERIN_NULL_POINTER, "chunk");
  FAILS(serin_pipeline_finish_sound(pipeline, NULL, NULL), SERIN_NULL_POINTER, "answer");
  FAILS(serin_pipeline_run(pipeline, &whole, 1, NULL, answer), SERIN_INVALID_ARGUMENT, "stream of sound is open");
  OK(serin_pipeline_push_sound(pipeline, &chunk, NULL, answer));
  OK(serin_answer_finding(answer, 0, &finding));
  CHECK(finding.seconds[0] == 0 && finding.seconds[1] == 0.008f);
  OK(serin_pipeline_finish_sound(pipeline, NULL, answer));
  OK(serin_answer_finding(answer, 0, &finding));
  CHECK(finding.seconds[0] == 0.002f && finding.seconds[1] == 0.01f);
  OK(serin_pipeline_run(pipeline, &whole, 1, NULL, answer));
  serin_pipeline_free(pipeline);
}

static void run_chain(const char *signature, SerinAnswer *answer) {
  SerinModel *model = load("chain");
  SerinPipelineOptions *options;
  SerinPipeline *pipeline;
  SerinInput photo = read_photo();
  OK(serin_pipeline_options_create(&options));
  OK(serin_pipeline_options_set_signature(options, signature));
  OK(serin_pipeline_create(model, options, &pipeline));
  OK(serin_pipeline_run(pipeline, &photo, 1, NULL, answer));
  serin_pipeline_free(pipeline);
  serin_pipeline_options_free(options);
  serin_model_free(model);
}

// Every API holds the sample of a chain to these figures.
static void test_details(SerinAnswer *answer) {
  SerinKeypoints points;
  SerinString name;
  SerinTurnedBox box;
  SerinInstanceMask mask;
  int64_t parents[2];
  run_chain("default", answer);
  OK(serin_answer_keypoints(answer, 0, &points));
  CHECK(points.count == 2 && points.depths[1] == -8 && points.scores[0] == 0.75f && points.world[5] == 3);
  CHECK(points.line_count == 1 && points.lines[1] == 1);
  OK(serin_answer_keypoint_name(answer, 0, 1, &name));
  CHECK(is(name, "head"));
  CHECK(serin_answer_keypoint_name(answer, 0, 2, &name) == SERIN_INDEX_OUT_OF_RANGE);
  for (size_t i = 0; i < 2; i++) OK(serin_answer_parent(answer, i, &parents[i]));
  CHECK(parents[0] == -1 && parents[1] == 0);
  OK(serin_answer_turned_box(answer, 0, &box));
  OK(serin_answer_mask(answer, 0, &mask));
  CHECK(!box.is_present && !mask.values);

  run_chain("boxes", answer);
  OK(serin_answer_keypoints(answer, 0, &points));
  CHECK(points.count == 0 && !points.depths);
  OK(serin_answer_turned_box(answer, 0, &box));
  CHECK(box.is_present && box.center[0] == 32 && box.size[1] == 16 && box.angle == 0.5f);
  OK(serin_answer_mask(answer, 0, &mask));
  CHECK(mask.width == 4 && mask.height == 2 && mask.values[7] == 1 && mask.region[1] == 24);
  CHECK(serin_answer_mask(answer, 1, &mask) == SERIN_INDEX_OUT_OF_RANGE);
}

void test_pipelines(void) {
  SerinAnswer *answers[4];
  for (int i = 0; i < 4; i++) OK(serin_answer_create(&answers[i]));
  test_runs(answers);
  test_stages(answers[0]);
  test_feedback(answers[0]);
  test_sound_in_chunks(answers[0]);
  test_details(answers[0]);
  for (int i = 0; i < 4; i++) serin_answer_free(answers[i]);
}

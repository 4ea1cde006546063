// Long use must leave memory flat, and no thread or descriptor behind. .ci/slow/60-soak runs this among the test models.

#define _GNU_SOURCE
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "client/check.h"

enum { THREADS = 4, INVOKES = 1000000, ROUNDS = 10000, MOST_BATCH = 40 };

static const float blank[MOST_BATCH * 64];
static SerinModel *digits;

static SerinInterpreter *create(const SerinModel *model, int threads) {
  SerinInterpreterOptions *options;
  SerinInterpreter *interpreter;
  OK(serin_interpreter_options_create(&options));
  OK(serin_interpreter_options_set_threads(options, threads));
  OK(serin_interpreter_create(model, options, &interpreter));
  serin_interpreter_options_free(options);
  return interpreter;
}

static void read_digits(SerinInterpreter *interpreter, int64_t batch) {
  SerinTensorView input = {blank, batch * 64 * sizeof(float), (int64_t[]){batch, 8, 8, 1}, 4, SERIN_FLOAT32}, output;
  OK(serin_interpreter_set_input(interpreter, 0, &input));
  OK(serin_interpreter_invoke(interpreter));
  OK(serin_interpreter_output_view(interpreter, 0, &output));
  float total = 0;
  for (int digit = 0; digit < 10; digit++) total += ((const float *)output.data)[(batch - 1) * 10 + digit];
  CHECK(output.shape[0] == batch && total > 0.999f && total < 1.001f);
}

static void *invoke_often(void *count) {
  SerinInterpreter *interpreter = create(digits, 1);
  for (int i = 0; i < *(int *)count; i++) read_digits(interpreter, 1);
  serin_interpreter_free(interpreter);
  return NULL;
}

static void on_cancelled(void *done, SerinStatus status) {
  CHECK(status == SERIN_CANCELLED);
  sem_post(done);
}

static void *come_and_go(void *count) {
  sem_t done;
  CHECK(!sem_init(&done, 0, 0));
  for (int round = 0; round < *(int *)count; round++) {
    SerinModel *own, *endless;
    OK(serin_model_create_from_file("digits.tflite", NULL, &own));
    SerinInterpreter *interpreter = create(round % 2 ? own : digits, 2);
    serin_model_free(own);
    read_digits(interpreter, 1 + round % MOST_BATCH);
    read_digits(interpreter, MOST_BATCH);
    serin_interpreter_free(interpreter);

    SerinCancelToken *token;
    OK(serin_cancel_token_create(&token));
    OK(serin_model_create_from_file("endless.tflite", NULL, &endless));
    interpreter = create(endless, 1);
    OK(serin_interpreter_set_input_scalar_int(interpreter, 0, true));
    OK(serin_interpreter_invoke_async(interpreter, token, on_cancelled, &done));
    usleep(round % 3 * 100);
    // Freeing cancels too.
    if (round % 2) OK(serin_cancel_token_cancel(token));
    serin_interpreter_free(interpreter);
    CHECK(!sem_wait(&done));
    serin_cancel_token_free(token);
    serin_model_free(endless);
  }
  return NULL;
}

static void share_out(void *(*work)(void *), int total) {
  pthread_t threads[THREADS];
  int count = total / THREADS;
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, &count));
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
}

static int count_entries(const char *path) {
  int count = 0;
  DIR *folder = opendir(path);
  for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

typedef struct {
  long heap_kib, resident_kib;
  int threads, descriptors;
} Usage;

static Usage measure(const char *when) {
  // The thread of a background invoke outlives its callback for a moment.
  for (int i = 0; i < 1000 && count_entries("/proc/self/task") > 1; i++) usleep(10000);
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*s %ld", &pages) == 1);
  fclose(file);
  const struct mallinfo2 heap = mallinfo2();
  const Usage usage = {(heap.uordblks + heap.hblkhd) / 1024, pages * getpagesize() / 1024,
                       count_entries("/proc/self/task"), count_entries("/proc/self/fd")};
  printf("C, %s: heap %ld KiB, resident %ld KiB, %d threads, %d descriptors\n", when, usage.heap_kib,
         usage.resident_kib, usage.threads, usage.descriptors);
  return usage;
}

int main(void) {
  OK(serin_model_create_from_file("digits.tflite", NULL, &digits));
  share_out(invoke_often, INVOKES / 10);
  share_out(come_and_go, ROUNDS / 10);
  const Usage before = measure("warm");
  share_out(invoke_often, INVOKES);
  share_out(come_and_go, ROUNDS);
  const Usage after = measure("soaked");
  CHECK(after.threads == 1 && after.descriptors == before.descriptors);
  CHECK(after.heap_kib <= before.heap_kib + 64 && after.resident_kib <= before.resident_kib + 2048);
  serin_model_free(digits);
  return 0;
}

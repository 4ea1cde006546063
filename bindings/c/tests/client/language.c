// The model of tests/support/language.rs answers every message with "Olé!".

#include "check.h"

static SerinLanguageModel *load_language_model(void) {
  char path[4096];
  SerinLanguageModel *model;
  const char *sibling = model_path("chat");
  snprintf(path, sizeof path, "%.*s.litertlm", (int)(strlen(sibling) - strlen(".tflite")), sibling);
  OK(serin_language_model_create_from_file(path, NULL, NULL, &model));
  return model;
}

static SerinStopReason check_reply(SerinConversation *conversation, const char *expected) {
  SerinString text;
  SerinStopReason reason;
  do {
    OK(serin_conversation_next_text(conversation, &text));
    CHECK(!strncmp(expected, text.data, text.size));
    expected += text.size;
  } while (text.size > 0);
  CHECK(*expected == '\0');
  OK(serin_conversation_stop_reason(conversation, &reason));
  return reason;
}

static void test_turns(const SerinLanguageModel *model) {
  SerinConversation *conversation;
  SerinTokens tokens;
  OK(serin_conversation_create(model, NULL, &conversation));
  CHECK(check_reply(conversation, "") == SERIN_STOP_NONE);
  OK(serin_conversation_send(conversation, "Hi", 2));
  CHECK(check_reply(conversation, "Ol\xC3\xA9!") == SERIN_STOP_END_OF_TURN);
  OK(serin_conversation_reply_tokens(conversation, &tokens));
  CHECK(tokens.count == 5 && tokens.ids[0] == 'O');

  FAILS(serin_conversation_send(conversation, "\xFF", 1), SERIN_INVALID_ARGUMENT, "UTF-8");
  FAILS(serin_conversation_send(conversation, NULL, 1), SERIN_NULL_POINTER, "message");
  FAILS(serin_conversation_next_text(conversation, NULL), SERIN_NULL_POINTER, "out");
  OK(serin_conversation_send(conversation, "Hi", 2));
  OK(serin_conversation_cancel(conversation));
  CHECK(check_reply(conversation, "") == SERIN_STOP_CANCELLED);
  OK(serin_conversation_reset(conversation));
  OK(serin_conversation_prompt_tokens(conversation, &tokens));
  CHECK(tokens.count == 0);
  serin_conversation_free(conversation);
}

static void test_options(const SerinLanguageModel *model) {
  SerinConversationOptions *options;
  SerinConversation *conversation;
  OK(serin_conversation_options_create(&options));
  OK(serin_conversation_options_set_raw(options, true));
  OK(serin_conversation_options_set_max_tokens(options, 2));
  OK(serin_conversation_options_add_stop_sequence(options, "!"));
  OK(serin_conversation_options_set_temperature(options, 0.5f));
  OK(serin_conversation_options_set_top_k(options, 5));
  OK(serin_conversation_options_set_top_p(options, 0.9f));
  OK(serin_conversation_options_set_repetition_penalty(options, 1.1f));
  OK(serin_conversation_options_set_seed(options, 1));
  OK(serin_conversation_create(model, options, &conversation));
  OK(serin_conversation_send(conversation, "\n", 1));
  CHECK(check_reply(conversation, "Ol") == SERIN_STOP_MAX_TOKENS);
  serin_conversation_free(conversation);

  OK(serin_conversation_options_set_system_prompt(options, "Cheer."));
  FAILS(serin_conversation_create(model, options, &conversation), SERIN_INVALID_ARGUMENT, "no system prompt");
  FAILS(serin_conversation_options_set_interpreter(options, NULL), SERIN_NULL_POINTER, "interpreter");
  serin_conversation_options_free(options);
}

void test_language_models(void) {
  SerinLanguageModel *model = load_language_model();
  CHECK(serin_language_model_context_length(model) == 320 && serin_language_model_context_length(NULL) == 0);
  test_turns(model);
  test_options(model);
  serin_language_model_free(model);
  FAILS(serin_language_model_create_from_file(model_path("fixed"), NULL, NULL, &model), SERIN_INVALID_ARGUMENT, "tokeniser");
}

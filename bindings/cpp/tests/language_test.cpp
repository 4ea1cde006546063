// The model of tests/support/language.rs answers every message with "Olé!".

#include <serin_language.hpp>

#include "testing.hpp"

namespace {

serin::Result<serin::Conversation> Start(const serin::ConversationOptions& options = {}) {
  const auto model = serin::LanguageModel::FromFile("chat.litertlm").value();
  EXPECT(model.context_length() == 320);
  return serin::Conversation::Create(model, options);
}

}  // namespace

TEST(StreamsAReply) {
  serin::ConversationOptions options;
  options.system_prompt = "Cheer.";
  auto chat = Start(options).value();
  std::vector<std::string> pieces;
  EXPECT(chat.Send("Hi", [&](std::string_view text) { pieces.emplace_back(text); }).value() == SERIN_STOP_END_OF_TURN);
  EXPECT(pieces == std::vector<std::string>{"O", "l", "é", "!"});
  EXPECT(chat.ReplyTokens()->size() == 5);

  const auto prompt = chat.PromptTokens().value();
  chat.Reset().Check();
  EXPECT(chat.Send("Hi", [&](std::string_view) { chat.Cancel(); }).value() == SERIN_STOP_CANCELLED);
  EXPECT(chat.PromptTokens().value() == prompt);
}

TEST(PassesAConversationsOptions) {
  const auto ignore = [](std::string_view) {};
  serin::ConversationOptions options;
  options.stop_sequences = {"!"};
  EXPECT(Start(options)->Send("Hi", ignore).value() == SERIN_STOP_SEQUENCE);
  options.max_tokens = 1;
  EXPECT(Start(options)->Send("Hi", ignore).value() == SERIN_STOP_MAX_TOKENS);
  options.top_p = 2;
  EXPECT_FAILS(Start(options).status(), SERIN_INVALID_ARGUMENT, "top-p");
}

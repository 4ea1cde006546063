// Serin's language models for C++17: from a file to streamed text. serin.h gives the details.

#ifndef SERIN_LANGUAGE_HPP
#define SERIN_LANGUAGE_HPP

#include "serin.hpp"

namespace serin {

// A language model with its tokeniser and its chat template. Any number of conversations, on any threads, share one.
class LanguageModel {
 public:
  // Maps a .litertlm or MediaPipe .task file, or a bare .tflite file with its tokenizer.json or SentencePiece model.
  static Result<LanguageModel> FromFile(const std::string& path, const std::optional<std::string>& tokenizer = {},
                                        const ModelOptions& options = {}) {
    const auto native = options.ToNative();
    SERIN_TRY(native.status());
    LanguageModel model;
    SERIN_TRY(internal::Create(model.handle_, serin_language_model_create_from_file, path.c_str(),
                               tokenizer ? tokenizer->c_str() : nullptr, native->get()));
    return model;
  }

  const SerinLanguageModel* get() const { return handle_.get(); }

  // The most tokens in a conversation.
  size_t context_length() const { return serin_language_model_context_length(get()); }

 private:
  LanguageModel() = default;
  internal::Handle<SerinLanguageModel, serin_language_model_free> handle_;
};

// How to start a conversation. Sampling that is not set follows the model's files, or else takes the likeliest token.
struct ConversationOptions {
  using Native = internal::Handle<SerinConversationOptions, serin_conversation_options_free>;

  std::optional<std::string> system_prompt;
  // Leaves out the chat template: each message is text to continue, in which special tokens count.
  bool raw = false;
  std::optional<size_t> max_tokens;
  std::vector<std::string> stop_sequences;
  std::optional<float> temperature;
  std::optional<size_t> top_k;
  std::optional<float> top_p;
  std::optional<float> repetition_penalty;
  std::optional<uint64_t> seed;
  // The threads, the instruction set and the resolver.
  InterpreterOptions interpreter;

  // The options for the C API.
  Result<Native> ToNative() const {
    Native options;
    SERIN_TRY(internal::Create(options, serin_conversation_options_create));
    const auto set = [&](auto setter, auto value) { return Status::Of(setter(options.get(), value)); };
    const auto base = interpreter.ToNative();
    SERIN_TRY(base.status());
    SERIN_TRY(set(serin_conversation_options_set_interpreter, base->get()));
    if (system_prompt) SERIN_TRY(set(serin_conversation_options_set_system_prompt, system_prompt->c_str()));
    SERIN_TRY(set(serin_conversation_options_set_raw, raw));
    if (max_tokens) SERIN_TRY(set(serin_conversation_options_set_max_tokens, *max_tokens));
    for (const auto& text : stop_sequences) SERIN_TRY(set(serin_conversation_options_add_stop_sequence, text.c_str()));
    if (temperature) SERIN_TRY(set(serin_conversation_options_set_temperature, *temperature));
    if (top_k) SERIN_TRY(set(serin_conversation_options_set_top_k, *top_k));
    if (top_p) SERIN_TRY(set(serin_conversation_options_set_top_p, *top_p));
    if (repetition_penalty) SERIN_TRY(set(serin_conversation_options_set_repetition_penalty, *repetition_penalty));
    if (seed) SERIN_TRY(set(serin_conversation_options_set_seed, *seed));
    return options;
  }
};

// A chat with a language model, which it keeps alive. It serves one call at a time, and any thread may cancel it.
class Conversation {
 public:
  static Result<Conversation> Create(const LanguageModel& model, const ConversationOptions& options = {}) {
    const auto native = options.ToNative();
    SERIN_TRY(native.status());
    Conversation conversation;
    SERIN_TRY(internal::Create(conversation.handle_, serin_conversation_create, model.get(), native->get()));
    return conversation;
  }

  // The handle, for the calls of the C API that have no form here.
  SerinConversation* get() const { return handle_.get(); }

  // Sends the user's message, gives `on_text` each piece of the reply as it is computed, and says why the reply ended.
  // A piece has whole characters, and is valid during that call only.
  Result<SerinStopReason> Send(std::string_view message, const std::function<void(std::string_view)>& on_text) {
    SERIN_TRY(Status::Of(serin_conversation_send(get(), message.data(), message.size())));
    for (SerinString text;;) {
      SERIN_TRY(Status::Of(serin_conversation_next_text(get(), &text)));
      if (text.size == 0) break;
      on_text({text.data, text.size});
    }
    SerinStopReason reason;
    SERIN_TRY(Status::Of(serin_conversation_stop_reason(get(), &reason)));
    return reason;
  }

  // The tokens that the latest reply follows, and its own.
  Result<std::vector<uint32_t>> PromptTokens() const { return Tokens(serin_conversation_prompt_tokens); }
  Result<std::vector<uint32_t>> ReplyTokens() const { return Tokens(serin_conversation_reply_tokens); }

  // Ends the latest reply promptly, even while its prompt is read.
  void Cancel() const { serin_conversation_cancel(get()); }

  // Forgets every turn. The system prompt stays, and a seed starts again.
  Status Reset() { return Status::Of(serin_conversation_reset(get())); }

 private:
  Conversation() = default;

  Result<std::vector<uint32_t>> Tokens(SerinStatus (*read)(SerinConversation*, SerinTokens*)) const {
    SerinTokens tokens;
    SERIN_TRY(Status::Of(read(get(), &tokens)));
    return std::vector<uint32_t>(tokens.ids, tokens.ids + tokens.count);
  }

  internal::Handle<SerinConversation, serin_conversation_free> handle_;
};

}  // namespace serin

#endif  // SERIN_LANGUAGE_HPP

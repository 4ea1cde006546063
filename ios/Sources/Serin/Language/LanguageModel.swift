import CSerin
import Foundation

/// A language model with its tokeniser and its chat template. Any number of conversations, on any threads, share one.
public final class LanguageModel: Sendable {
  let handle: Handle

  /// Maps a `.litertlm` or MediaPipe `.task` file, or a bare `.tflite` file with its `tokenizer.json` or SentencePiece
  /// model. Of the options, only the limits apply.
  public init(contentsOf file: URL, tokenizer: URL? = nil, options: Model.Options = Model.Options()) throws {
    for url in [file, tokenizer ?? file] where !url.isFileURL {
      throw SerinError(kind: .invalidArgument, message: "\(url) is not a file URL")
    }
    handle = try options.toNative().use { options in
      try Handle(free: serin_language_model_free) {
        serin_language_model_create_from_file(file.path, tokenizer?.path, options, $0)
      }
    }
  }

  /// The most tokens in a conversation.
  public var contextLength: Int { handle.use(serin_language_model_context_length) }
}

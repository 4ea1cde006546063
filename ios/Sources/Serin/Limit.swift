import CSerin

/// Something that a model could otherwise make as large as it likes. Going past one gives `limitExceeded`.
public struct Limit: Hashable, Sendable {
  let code: SerinLimit

  /// The bytes in one of a model's files.
  public static let fileBytes = Limit(code: SERIN_LIMIT_FILE_BYTES)
  /// The nodes in a model, and likewise its tensors.
  public static let nodes = Limit(code: SERIN_LIMIT_NODES)
  /// The dimensions of a tensor.
  public static let rank = Limit(code: SERIN_LIMIT_RANK)
  /// The elements of a tensor.
  public static let elements = Limit(code: SERIN_LIMIT_ELEMENTS)
  /// How deep subgraphs call each other.
  public static let nesting = Limit(code: SERIN_LIMIT_NESTING)
  /// The bytes that a model and all its interpreters hold at once.
  public static let memoryBytes = Limit(code: SERIN_LIMIT_MEMORY_BYTES)
  /// The pixels in an image that a pipeline decodes.
  public static let imagePixels = Limit(code: SERIN_LIMIT_IMAGE_PIXELS)
  /// The bytes that one file in an archive unpacks to.
  public static let archiveBytes = Limit(code: SERIN_LIMIT_ARCHIVE_BYTES)
}

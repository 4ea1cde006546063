package dev.serin;

/** Something that a model could otherwise make as large as it likes. See {@link ModelOptions#setLimit}. */
public enum Limit {
  // In the order of their numbers in the C API.
  /** The bytes in one of a model's files. */
  FILE_BYTES,
  /** The nodes in a model, and likewise its tensors. */
  NODES,
  /** The dimensions of a tensor. */
  RANK,
  /** The elements of a tensor. */
  ELEMENTS,
  /** How deep subgraphs call each other. */
  NESTING,
  /** The bytes that a model and all its interpreters hold at once. */
  MEMORY_BYTES,
  /** The pixels in an image that a pipeline decodes. */
  IMAGE_PIXELS,
  /** The bytes that one file in an archive unpacks to. */
  ARCHIVE_BYTES
}

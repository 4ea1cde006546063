package dev.serin;

/** The app's code for one node of one interpreter. See {@link Resolver#add}. */
public interface CustomOperator {
  /**
   * Returns every output, each of the type that the model declares. This runs on the thread that invokes.
   *
   * @param inputs copies that may be kept; an absent input is null
   * @throws Exception to fail the invoke with {@link SerinException.Callback}
   */
  Tensor[] evaluate(Tensor[] inputs) throws Exception;

  /** Makes the operator for each node that needs it. */
  interface Factory {
    /**
     * Returns the operator for one node.
     *
     * @param options the node's custom options, which in {@code .tflite} files are usually a FlexBuffers map
     * @throws Exception to refuse the node with {@link SerinException.Callback}
     */
    CustomOperator create(byte[] options) throws Exception;
  }
}

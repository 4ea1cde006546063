/**
 * Runs neural networks: load a {@link dev.serin.Model}, make an {@link dev.serin.Interpreter}, set its inputs, invoke
 * it and read its outputs.
 *
 * <p>No sequence of calls can crash the process. A failure is a {@link dev.serin.SerinException}, and leaves the object
 * usable. An object that is closed throws {@link java.lang.IllegalStateException}. Every array and buffer that Serin
 * returns belongs to Java, so none can dangle.
 */
package dev.serin;

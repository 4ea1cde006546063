/**
 * LiteRT's Java API, run by Serin. Start with {@link org.tensorflow.lite.Interpreter}.
 *
 * <p>Apps and their tests match on LiteRT's exceptions, so these have the same classes and the same key phrases.
 */
package org.tensorflow.lite;

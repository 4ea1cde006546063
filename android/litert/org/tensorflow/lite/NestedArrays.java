package org.tensorflow.lite;

import java.lang.reflect.Array;
import java.util.Arrays;

/** Converts between arrays of arrays and one flat, row-major array. A <i>row</i> is an innermost array. */
final class NestedArrays {
  private NestedArrays() {}

  /** How many levels of arrays the value has. */
  static int depth(Object value) {
    int depth = 0;
    for (Class<?> type = value.getClass(); type.isArray(); type = type.getComponentType()) {
      depth++;
    }
    return depth;
  }

  /** The lengths of the outer {@code rank} levels. Throws unless all the arrays of each level have that length. */
  static int[] shape(Object nested, int rank) {
    int[] shape = new int[rank];
    Object first = nested;
    for (int axis = 0; axis < rank; axis++) {
      shape[axis] = length(first, axis);
      if (shape[axis] == 0) {
        throw new IllegalArgumentException("Array lengths cannot be 0. Dimension " + axis + " is empty");
      }
      first = Array.get(first, 0);
    }
    if (rank > 0) {
      checkLengths(nested, shape, 0);
    }
    return shape;
  }

  /** Copies the rows into {@code flat} from {@code start}, and returns where they end. */
  static int flatten(Object nested, int rank, Object flat, int start) {
    if (rank == 1) {
      int length = Array.getLength(nested);
      System.arraycopy(nested, 0, flat, start, length);
      return start + length;
    }
    int end = start;
    for (Object inner : (Object[]) nested) {
      end = flatten(inner, rank - 1, flat, end);
    }
    return end;
  }

  /** Fills the rows out of {@code flat} from {@code start}, and returns where they end. */
  static int fill(Object nested, int rank, Object flat, int start) {
    if (rank == 1) {
      int length = Array.getLength(nested);
      System.arraycopy(flat, start, nested, 0, length);
      return start + length;
    }
    int end = start;
    for (Object inner : (Object[]) nested) {
      end = fill(inner, rank - 1, flat, end);
    }
    return end;
  }

  private static void checkLengths(Object nested, int[] shape, int axis) {
    int length = length(nested, axis);
    if (length != shape[axis]) {
      throw new IllegalArgumentException(
          "Mismatched lengths (" + shape[axis] + " and " + length + ") in dimension " + axis + " of "
              + Arrays.toString(shape));
    }
    if (axis + 1 < shape.length) {
      for (Object inner : (Object[]) nested) {
        checkLengths(inner, shape, axis + 1);
      }
    }
  }

  private static int length(Object array, int axis) {
    if (array == null) {
      throw new IllegalArgumentException("An array in dimension " + axis + " is null");
    }
    return Array.getLength(array);
  }
}

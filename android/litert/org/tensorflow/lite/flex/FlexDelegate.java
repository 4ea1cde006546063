package org.tensorflow.lite.flex;

import org.tensorflow.lite.AbsentDelegate;

/** Has no effect. A library built with Flex operators runs them unasked, and any other names those it lacks. */
public class FlexDelegate extends AbsentDelegate {
  public FlexDelegate() {}
}

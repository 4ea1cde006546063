package org.tensorflow.lite.annotations;

import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/** Marks what is found by name, so that R8 keeps it. The Support library's classes use it too. */
@Target({ElementType.TYPE, ElementType.CONSTRUCTOR, ElementType.METHOD, ElementType.FIELD})
public @interface UsedByReflection {
  /** What looks for it. */
  String value();
}

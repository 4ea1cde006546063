// An app that uses every function that link.sh lists, and a second Rust library. It is linked, and never run.

@import CSerin;
#ifdef WITH_DROP_IN
@import TensorFlowLiteC;
@import TensorFlowLiteCCoreML;
@import TensorFlowLiteCMetal;
#endif

int other_rust_library(int number);
int call_from_cpp(int (*function)(int));

const void *const used_functions[] = {
#include "functions.inc"
};

int main(int count, char **arguments) {
  @try {
    return call_from_cpp(other_rust_library) + (used_functions[count] == arguments);
  } @catch (id error) {
    return 1;
  }
}

// Gives the app C++'s personality routine, beside Objective-C's and each Rust library's. Compact unwind tables hold
// only three, so this shows that Rust's need no place there.

extern "C" int call_from_cpp(int (*function)(int)) {
  try {
    return function(1);
  } catch (...) {
    return 1;
  }
}

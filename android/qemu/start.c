// What the NDK gives a program, for one that is compiled against glibc's headers and linked with Bionic.

#include <stdarg.h>

typedef void (*Function)(void);

typedef struct {
  const Function *preinit;
  const Function *init;
  const Function *fini;
} Constructors;

int main(int, char **);
void __libc_init(void *kernel_arguments, Function on_exit, int (*main)(int, char **), const Constructors *);
int vsscanf(const char *text, const char *format, va_list);

__attribute__((used)) static void start_bionic(void *kernel_arguments) {
  // The clients have no constructors, and the loader has run those of the libraries.
  static const Constructors none;
  __libc_init(kernel_arguments, 0, main, &none);
}

// The kernel leaves the arguments on the stack.
__attribute__((naked)) void _start(void) {
#if defined(__aarch64__)
  __asm__("mov x0, sp; b start_bionic");
#else
  __asm__("mov r0, sp; b start_bionic");
#endif
}

// glibc's headers give sscanf this name.
int __isoc99_sscanf(const char *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int matches = vsscanf(text, format, arguments);
  va_end(arguments);
  return matches;
}

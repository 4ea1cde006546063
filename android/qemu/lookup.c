// Opens a library by its name and looks functions up in it, as Flutter's binding and the Unity samples do.
//
// Usage: lookup LIBRARY FUNCTION...

#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
  void *library = dlopen(arguments[1], RTLD_LAZY);
  for (int i = 2; i < count; i++) {
    if (!library || !dlsym(library, arguments[i])) {
      fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
  }
  printf("%s has its %d functions.\n", arguments[1], count - 2);
  return 0;
}

// A HIP program that needs no ROCm: in place of the runtime, it writes out each bundle that is registered.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

#ifdef KERNEL
__attribute__((constant)) float weights[4] = {0.5f, 1.5f, 2.25f, 3.0f};

extern "C" __attribute__((global)) void KERNEL(float *data, int count) {
  for (int i = 0; i < count; i++) data[i] *= weights[i & 3];
}
#else
#include <stdio.h>
#include <string.h>

struct Wrapper { int magic, version; const char *bundle; };

static unsigned long field(const char *at) {
  unsigned long value;
  return memcpy(&value, at, sizeof value), value;
}

extern "C" {
void *__hipRegisterFatBinary(Wrapper *wrapper) {
  const char *bundle = wrapper->bundle, *entry = bundle + 32;
  unsigned long size = bundle[0] == 'C' ? field(bundle + 8) : 0;
  for (unsigned long left = bundle[0] == 'C' ? 0 : field(bundle + 24); left > 0; left--) {
    size = field(entry) + field(entry + 8);
    entry += 24 + field(entry + 16);
  }
  static char name[] = "bundle0";
  FILE *file = fopen(name, "w");
  fwrite(bundle, size, 1, file);
  fclose(file);
  name[6]++;
  return wrapper;
}
void __hipUnregisterFatBinary() {}
void __hipRegisterFunction() {}
void __hipRegisterVar() {}
void __hipPopCallConfiguration() {}
int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *) { return 0; }
}

int main() {}
#endif

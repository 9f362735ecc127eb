// Stands in for NVIDIA's driver, as far as TensorFlow needs in order to list one GPU.
#include <cstring>

extern "C" {
int nvmlInit_v2() { return 0; }
int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12090; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int) { *device = 0; return 0; }
int cuDeviceGetName(char *name, int, int) { strcpy(name, "Made-up GPU"); return 0; }
int cuDeviceGetPCIBusId(char *id, int, int) { strcpy(id, "0000:00:00.0"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int) { *bytes = size_t(16) << 30; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int) {
  const int major = 75, minor = 76;
  *value = attribute == major ? 7 : attribute == minor ? 0 : 32;
  return 0;
}
}

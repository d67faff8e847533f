// One sound kernel, and one that fails each check on the machine code. They never run.
//
// sass *: STG
// sass *_load: LDG\.E\.128

extern "C" __global__ void __launch_bounds__(256, 8) wide_load(float4* data) {
  data[threadIdx.x + 256] = data[threadIdx.x];
}

extern "C" __global__ void __launch_bounds__(256, 8) narrow_load(float* data) {
  data[threadIdx.x + 256] = data[threadIdx.x];
}

extern "C" __global__ void no_bounds(float* data) { data[threadIdx.x] = 0; }

extern "C" __global__ void __launch_bounds__(256, 1) local_array(int* data, int count) {
  int table[256];
  for (int i = 0; i < count; ++i) table[i] = data[i];
  data[threadIdx.x] = table[data[threadIdx.x]];
}

extern "C" __global__ void __launch_bounds__(256, 8) shared_heavy(int* data) {
  __shared__ int table[10 * 1024];
  table[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = table[data[threadIdx.x]];
}

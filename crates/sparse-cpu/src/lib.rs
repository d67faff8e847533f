//! SIMD and threaded sparse kernels for the CPU.

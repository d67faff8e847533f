//! Sparse kernels for CUDA devices.

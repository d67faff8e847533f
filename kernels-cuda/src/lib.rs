//! CUDA sources of the sparse kernels, and the nvcc recipe that builds them.

"""What kernels are made with: the decorators, and primitives for memory and SIMD."""

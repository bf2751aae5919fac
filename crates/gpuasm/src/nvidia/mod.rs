//! NVIDIA's files.

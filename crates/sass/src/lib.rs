//! NVIDIA SASS instructions: decode, encode, parse and print.

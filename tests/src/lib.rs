//! End-to-end tests, their rig and the benchmark.

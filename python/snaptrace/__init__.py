"""Annotations for snaptrace, the GPU memory profiler. They do nothing unless the process is recorded."""

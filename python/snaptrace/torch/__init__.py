"""The parts of the PyTorch helper that are Python. docs/internals/helper.md says how it works."""

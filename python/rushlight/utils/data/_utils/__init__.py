"""The loader's parts. Programs import `collate` and `worker` by these paths, which are PyTorch's."""

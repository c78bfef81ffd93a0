"""Libraries import this, and use it only while PyTorch traces them with fake tensors."""

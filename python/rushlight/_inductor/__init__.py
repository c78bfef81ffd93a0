"""The hooks for passes of your own, under the names that they have in PyTorch's compiler."""

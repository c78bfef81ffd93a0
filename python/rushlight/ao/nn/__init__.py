"""The layers that quantization puts in a model."""

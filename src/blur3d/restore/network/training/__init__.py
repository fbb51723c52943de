"""Training the restoring network on scenes that are made from photographs. It needs PyTorch."""

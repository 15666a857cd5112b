"""What code does to tensors and to the device."""

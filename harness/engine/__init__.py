"""The evaluation loop, the training loop and what they run on."""

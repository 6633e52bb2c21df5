"""What a trained network is, and how it predicts. Training it is the next layer."""

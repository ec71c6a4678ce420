"""Rating models with latent factors or a Gaussian process."""

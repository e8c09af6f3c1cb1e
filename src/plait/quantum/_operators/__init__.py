"""Gates, channels and observables."""

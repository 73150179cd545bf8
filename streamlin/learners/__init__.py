"""The public estimators: parameters and documentation around the kernel."""

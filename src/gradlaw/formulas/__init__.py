"""Other libraries' ops, each as a formula in ours."""

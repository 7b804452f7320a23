"""Ridge, lasso and elastic net. docs/architecture.md says how the parts fit together."""

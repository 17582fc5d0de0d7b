"""PCA policies and operators."""

"""The labelling rule, prepared models, model files and saved judges."""

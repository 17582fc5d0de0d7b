"""The jitted passes. docs/architecture.md defines their terms."""

"""K with flow balance, for models whose pairs are unknown one by one. docs/architecture.md explains the method."""

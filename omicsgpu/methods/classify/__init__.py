"""The methods that predict. `auto` and `panel` serve every outcome, and the others serve classes."""

# EfficientNet B0+B1+B2: every setting at its default.

# EfficientNet B0, and B1 at half the size, without their last stages: every setting at its default.

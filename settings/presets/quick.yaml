# Whole EfficientNet B0, alone.
model:
  members: [efficientnet_b0]

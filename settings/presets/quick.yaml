# EfficientNet B0 alone, for a first look at a data set.
model:
  members: [efficientnet_b0]

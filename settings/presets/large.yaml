# EfficientNet B1+B2+B3.
model:
  members: [efficientnet_b1, efficientnet_b2, efficientnet_b3]

# Paper A's second ensemble.
extends: paper_a
model.members: [efficientnet_b1, efficientnet_b2, efficientnet_b3]

# Paper B's stack 2a.
extends: paper_b
model.members: [efficientnet_v2_b1, inception_v3, resnet50]
model.head: logistic

# Paper B's stack 3a.
extends: paper_b
model.members: [densenet121, inception_v3, resnet50]
model.head: logistic

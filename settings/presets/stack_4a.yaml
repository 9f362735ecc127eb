# Paper B's stack 4a.
extends: paper_b
model.members: [densenet121, inception_v3, mobilenet_v2]
model.head: logistic

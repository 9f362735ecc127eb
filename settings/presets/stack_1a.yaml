# Paper B's stack 1a.
extends: paper_b
model.members: [densenet121, inception_v3, nasnet_mobile]
model.head: logistic

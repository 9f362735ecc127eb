# Paper B's stack 3d.
extends: stack_3a
model.head: lightgbm

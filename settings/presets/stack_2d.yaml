# Paper B's stack 2d.
extends: stack_2a
model.head: lightgbm

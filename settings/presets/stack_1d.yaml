# Paper B's stack 1d.
extends: stack_1a
model.head: lightgbm

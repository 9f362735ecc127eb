# Paper B's stack 4d.
extends: stack_4a
model.head: lightgbm

# Paper B's stack 3b.
extends: stack_3a
model.head: svc

# Paper A: frozen B0+B1+B2 at their own sizes, and one dense layer on their last maps.
# The paper splits by image; add --set split.by=image for that.
model:
  members: [efficientnet_b0, efficientnet_b1, efficientnet_b2]
  input: native
  stages: last
  head: softmax
training: {epochs: 10, batch_size: 8, learning_rate: 1e-4, schedule: paper_a, patience: null}
augmentation: {mode: static, copies: 2, flips: true, rotation: 180, zoom: 0.1}

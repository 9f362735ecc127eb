# To repeat this run: histoline run DATA --out DIR --config THIS_FILE
# DATA was '/tmp/lab/data'
model:
  members:
  - efficientnet_b0
  stages: all
  pooling: mean
  input: data
  min_side: 64
  max_side: 768
  views: 1
  stain: none
  feature_precision: float32
  weights: {}
  weights_dir: null
  head: linear
  refit: true
  fast_agreement: 0.995
training:
  seed: 0
  unfreeze: 0
  mode: joint
  head: softmax
  batch_norm: auto
  epochs: 10
  batch_size: 16
  learning_rate: 0.0001
  schedule: cosine
  patience: 5
  l2: 0.0001
  precision: auto
augmentation:
  mode: none
  copies: 2
  seed: 0
  flips: true
  rotation: 180.0
  shear: 0.0
  shift: 0.0
  zoom: 0.1
  brightness: 0.0
  stain: 0.0
task: null
data:
  test: null
  test_has_own_ids: false
  folders: []
  group_pattern: null
  label_map: {}
  magnifications: []
  columns: {}
  skip_unreadable: false
  positive_class: null
  microns_per_pixel: null
split:
  by: group
  seed: 0
  fractions:
  - 0.6
  - 0.2
  - 0.2
evaluation:
  slices: []
gate:
  min_balanced_accuracy: null
  min_recall: {}
  slice_floors: {}
  accept_new_classes: false
  accept_withdrawn: false
  max_drop: 0.02
  min_slice_size: 30
serving:
  name: histoline
  root: null
beam:
  args: []
kubeflow:
  image: histoline:latest
  gpu_image: null
  image_pull_secrets: []
  service_account: null
  cpus: 2.0
  memory: 8Gi
  step_memory: {}
  gpus: 1
  gpu_resource: nvidia.com/gpu
  volumes: {}
  secrets: {}
  secret_env: {}

# Zhong's 20-layer residual network, with and without simulated realisations. Requires a GPU.
field: micrograph
name: micrograph-published
seed: 0
init:

data:                          # the high-resolution images
scale:
test:

network:
  kind: published
  layers: 20
  filters: 64
  activation: relu             # or softplus
  epochs: 100
  steps: 200                   # the publication specifies neither this nor the keys below
  side: 12
  batch: 64
  rate: 0.05
  blur: 0
  noise: 0
  variants: 4
  generated: 0
realisations: 8
workers: 1
gpus_per_worker: 1

# Train a super-resolution model on a few high-resolution images or volumes, or on measured pairs.
field: micrograph
name: micrograph-default
seed: 0
init:                          # a registered model to fine-tune

data:                          # the high-resolution images: a directory, a glob or a list
pairs:                         # measured low-resolution images with the same names
scale:                         # the scale factor: 2, 3 or 4; by default 4
test:                          # images to hold out whole; by default a strip of each

network:
  kind: compact
  batch: 8
  rate: 0.003
  steps: 250
  epochs: 30
  blur: 0.6                    # without pairs: the maximum, in low-resolution pixels
  noise: 0.15                  # without pairs: the maximum, in an image's standard deviations
realisations: 0                # per image; if positive, a second network also trains on them
workers: 1

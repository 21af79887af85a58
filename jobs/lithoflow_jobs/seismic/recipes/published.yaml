# The U-Net with pyramid pooling of Yan, Gu, Luo and Yan, on the public F3 benchmark. For a GPU.
field: seismic
name: seismic-published
seed: 0
init:

data:                          # the directory that contains train/ and test_once/

lines: 320
diagonals: true
network:
  kind: pyramid                # or control
  filters: 64
  window: 256
  windows: 3005
  batch: 16                    # not stated in the publication
  rate: 0.0001
  decay: 0
  steps: 100
  epochs: 13
dice: [0, 0.01, 0.05, 0.1]
stop_early: false
review: 0.8
workers: 1
gpus_per_worker: 1

# The published study of sphere packs (Meng, Jiang and Wu), at full size. It needs a GPU.
field: porous
name: porous-published
seed: 0

study: shipped
sides: periodic
voxel_size: 20um

models:
  [knn_porosity, knn_specific_surface, knn_euler,
   forest_porosity, forest_specific_surface, forest_euler,
   svr_porosity, svr_specific_surface, svr_euler,
   lstm_porosity, lstm_specific_surface, lstm_euler, lstm,
   cnn3d, midplane]
split: {validation: 0.15, test: 0.3}   # validation is part of the published 70%
sequence_steps: 400
trials: 12
stop_early: false
lstm:
  layers: 4
  hidden: 2048
  dense: 2048
  batch: 16
  rate: 0.0001
  rates: {porosity: 0.00001, specific_surface: 0.0001, euler: 0.001}
  schedule: steps
  epochs: 500
cnn3d: {filters: 16, dense: 128, shrink: 1, batch: 8, rate: 0.001, epochs: 150}
midplane: {filters: 6, dense: 1515, size: 128, batch: 32, rate: 0.0001, epochs: 100}
gpus_per_worker: 1

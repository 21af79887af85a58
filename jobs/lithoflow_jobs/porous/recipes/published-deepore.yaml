# The published study of DeePore's samples, at full size. It needs their HDF5 file and a GPU.
field: porous
name: porous-deepore
seed: 0

data:                          # DeePore_Dataset.h5
samples: 5000
voxel_size: 5um

models:
  [knn_porosity, knn_specific_surface, knn_euler,
   forest_porosity, forest_specific_surface, forest_euler,
   svr_porosity, svr_specific_surface, svr_euler,
   lstm_porosity, lstm_specific_surface, lstm_euler, lstm,
   cnn3d, midplane]
split: {validation: 0.15, test: 0.3}
sequence_steps: 256
trials: 12
stop_early: false
lstm: {layers: 4, hidden: 4096, dense: 2048, batch: 32, rate: 0.0001, schedule: steps, epochs: 500}
cnn3d: {filters: 16, dense: 128, shrink: 1, batch: 8, rate: 0.001, epochs: 150}
midplane: {filters: 6, dense: 1515, size: 128, batch: 32, rate: 0.0001, epochs: 100}
gpus_per_worker: 1

# The published study of sphere packs, with networks small enough for a laptop.
field: porous
name: porous-published-small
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
split: {validation: 0.15, test: 0.3}
sequence_steps: 400
trials: 12
stop_early: false
lstm: {layers: 2, hidden: 32, dense: 64, steps: 32, batch: 16, rate: 0.005, epochs: 80}
cnn3d: {filters: 8, dense: 64, shrink: 4, batch: 8, rate: 0.002, epochs: 30}
midplane: {filters: 6, dense: 64, size: 64, batch: 32, rate: 0.0005, epochs: 30}

# Learn permeability from your scans, labelled by simulation, or from your measurements.
field: porous
name: porous-default
seed: 0
init:                          # a registered model to fine-tune

data:                          # a scan, a list of scans, a pattern such as "scans/*.tif", or a table
pore:                          # the voxel value of the pores, unless the image is boolean
voxel_size:                    # such as 5.345um; for the report, and to convert measured values

samples: 1000
cut:
  size:                        # cube size: 64 voxels, or less if the scans are small
  gap: 4                       # voxels between the blocks of the split
axis: all
sides: wall

models: [residual, knn, forest, svr, lstm]   # the lowest validation RMSE is registered
split: {validation: 0.15, test: 0.3}
trials: 12                     # candidates for each of KNN, forest and SVR
residual: {hidden: 32, batch: 32, rate: 0.01, epochs: 100}
lstm: {layers: 2, hidden: 32, dense: 64, batch: 32, rate: 0.005, epochs: 80}
workers: 1

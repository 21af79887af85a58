# Learn permeability from generated sphere packs, in a minute or two.
field: porous
name: porous-quick
seed: 0

samples: 200
packs:
  shape: [96, 64, 64]          # the flow is vertical, along axis 0
  diameter_voxels: [8, 24]
  enlarged_share: [0.2, 0.9]   # porosity from about 0.39 to 0.28
sides: periodic

models: [residual, knn, forest, svr, lstm]   # the lowest validation RMSE is registered
split: {validation: 0.15, test: 0.3}
trials: 8                      # candidates for each of KNN, forest and SVR
residual: {hidden: 32, batch: 32, rate: 0.01, epochs: 100}
lstm: {layers: 2, hidden: 32, dense: 64, batch: 16, rate: 0.005, epochs: 80}
workers: 1

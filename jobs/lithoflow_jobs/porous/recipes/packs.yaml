# Train the default model on the shipped study of 1000 generated packs, without simulating.
field: porous
name: porous-packs
seed: 0

study: shipped                 # or simulated, to recompute the labels
sides: periodic
voxel_size: 20um

models: [residual]
split: {validation: 0.15, test: 0.3}
residual: {hidden: 32, batch: 32, rate: 0.01, epochs: 100}

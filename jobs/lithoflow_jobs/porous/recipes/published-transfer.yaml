# The published transfer: a DeePore network fine-tuned on 300 packs and tested on 700.
field: porous
name: porous-transfer
seed: 0

init: porous-deepore           # from `lithoflow run porous/published-deepore data=... models=lstm`
study: shipped
sides: periodic

split: {validation: 0.06, test: 0.7}   # validation is part of the 300
lstm: {steps: 400, batch: 32, rate: 0.0001, schedule: steps, epochs: 500}
cnn3d: {batch: 8, rate: 0.001, epochs: 150}
midplane: {batch: 32, rate: 0.0001, epochs: 100}
gpus_per_worker: 1

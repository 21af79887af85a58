# Train on the soundings and boreholes of a synthetic site with six strata, in two minutes.
field: strata
name: strata-quick
seed: 0

generated: {strata: 6, soundings: 40, boreholes: 24, depth_m: 24, logged: 0.6}
output:                        # a new directory for the layers of all holes and the review list

folds: 3
soundings: {kind: tagger, members: 1, width: 24, steps: 200}
samples: {kind: [knn, forest]} # selected by cross-validation
workers: 1

# Trains at each hospital and tests at the other: the table in docs/accuracy.md.
data: {PatchCamelyon: pcam-slides/manifest.csv}
grid: {model.invariance: [0.3, 0]}
folds_by: site
seeds: 2

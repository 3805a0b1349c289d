# Small enough to follow on paper: run it, then `kmeans-pipeline explain five_points.yaml`.
input:
  path: ../data/five_points.csv
  id: [point]
scale:
  method: none
kmeans:
  k: 2
  init: [[1, 1], [0, 2]]  # points A and C
  tol: 0                  # until no point changes cluster
  trace: true
output:
  dir: ../outputs/five_points

# Fisher's Iris: three clusters from four measurements, judged against the species on held-out rows.
input:
  path: ../data/iris.csv
  label: species
split:
  test_size: 0.3
kmeans:
  k: 3
  max_iter: 100
seed: 1
output:
  dir: ../outputs/iris

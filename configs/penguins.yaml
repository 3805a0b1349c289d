# The Palmer penguins: numbers, text and gaps in one table, with k chosen from the data.
input:
  path: ../data/penguins.csv
  exclude: [year]        # a number, but no measurement of the bird
  categorical: [island]
  keep: [sex]            # profiled per cluster, not clustered
  label: species
output:
  dir: ../outputs/penguins

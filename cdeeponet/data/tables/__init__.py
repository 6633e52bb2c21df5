"""Tables of runs: their cells, their ids, and long tables. These modules import pandas."""

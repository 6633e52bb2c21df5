"""Files of tables. These modules import pandas, and are imported only once a table is read."""

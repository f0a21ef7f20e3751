"""The alternating loop of TBDS, in which a classifier and the graphs that it reads shape each other."""

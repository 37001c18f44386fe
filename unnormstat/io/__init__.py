"""Files to checked tables and graphs.

A file becomes text (``text``), then rows of cells (``sheets``), whose titles, header and row
labels are found in one place (``layout``). For a network, every reader and every module of
``formats`` ends in one table of ties (``ties``), from which ``graphs`` builds the graph.
"""

"""Classification trees: an exact split search, prediction, and the losses that boost them.

`columns` prepares X once, `growth` grows any number of trees on it, `trees` holds one, `voting`
takes rows down many, `rules` prints them, and `stagewise` weighs the rows between rounds.
"""
